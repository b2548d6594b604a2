/* A byte that cuts, then a text, which is searched for shapes and read as a push. $S is a secret's prefix. */
#include "fuzz.h"

#include "keygate/inspect/git_pack.h"

static const struct shapes *built_in_shapes(void)
{
    static struct policy *policy;
    struct diagnostics diagnostics = { 0 };
    if (!policy)
        policy = policy_compile("keygate.ini", SLICE(""), &diagnostics);
    diagnostics_free(&diagnostics);
    HOLDS(policy);
    return &policy->shapes;
}

struct tally_of_finds {
    size_t len, count;
};

static void check_find(void *context, const struct shape_find *find)
{
    struct tally_of_finds *finds = context;
    HOLDS(find->start < find->end && find->end <= finds->len);
    finds->count++;
}

static void check_search(struct slice text, struct cutter cutter)
{
    const struct shapes *shapes = built_in_shapes();
    struct tally_of_finds whole = { text.len, 0 }, pieced = whole;
    HOLDS(shapes_find(shapes, exact(text), (struct shape_listener){ check_find, &whole }));

    struct shape_stream stream = { 0 };
    cutter.most += text.len / 64;
    for (struct slice rest = text; rest.len > 0;) {
        struct slice piece = exact(cut(&cutter, &rest));
        HOLDS(shape_stream_pass(&stream, shapes, piece, rest.len == 0,
                                (struct shape_listener){ check_find, &pieced }));
        HOLDS(stream.undecided <= text.len - rest.len);
    }
    HOLDS(stream.undecided == 0 && (whole.count == 0 || pieced.count > 0));
    shape_stream_free(&stream);

    struct buffer *masked = scratch();
    buffer_add(masked, text);
    HOLDS(shapes_mask(shapes, masked->data, masked->len) == (whole.count > 0));
}

static struct slice unpack(struct slice push, struct cutter cutter, size_t size)
{
    struct git_pack *pack = git_pack_new();
    struct buffer *text = scratch();
    char *out = kept(malloc(size));
    HOLDS(pack);
    while (push.len > 0) {
        for (struct slice piece = cut(&cutter, &push); piece.len > 0 || git_pack_has_more(pack);)
            buffer_add(text, (struct slice){ out, git_pack_step(pack, &piece, out, size) });
    }
    git_pack_free(pack);
    return slice_head(buffer_slice(text), INSPECTION_LIMIT);
}

void fuzz_shapes(struct slice input)
{
    struct cutter cutter = take_cutter(&input);
    struct buffer *text = scratch();
    for (struct slice rest = input; rest.len > 0;) {
        size_t at = slice_find(rest, SLICE("$S"));
        buffer_add(text, slice_head(rest, at));
        buffer_add_text(text, at < rest.len ? "glpat-" : "");
        rest = slice_from(rest, at + 2);
    }
    check_search(buffer_slice(text), cutter);
    SAME(unpack(input, (struct cutter){ 0 }, 4096), unpack(input, cutter, 7));
}
