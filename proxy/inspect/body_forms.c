#include "keygate/inspect/body_forms.h"

#include "keygate/inspect/git.h"
#include "keygate/inspect/git_pack.h"

enum { PACKED_STEP_BYTES = 16 * 1024 };

/* One that keygate cannot read counts as none. */
static enum coding coding_of_body(const struct request *request)
{
    enum coding coding = coding_of(request->fields, SLICE("content-encoding"));
    return coding == CODING_UNREADABLE ? CODING_IDENTITY : coding;
}

static bool is_push(const struct request *request)
{
    return git_path_is_push(request->path) || git_type_is_push(request);
}

bool body_forms_is_plain(const struct request *request)
{
    return coding_of_body(request) == CODING_IDENTITY && !is_push(request);
}

struct body_forms body_forms_start(const struct request *request)
{
    enum coding coding = coding_of_body(request);
    struct body_forms forms = { .has = { [BODY_SENT] = true,
                                         [BODY_DECODED] = coding != CODING_IDENTITY,
                                         [BODY_PUSHED] = is_push(request) },
                                .unread_pack.sensitive = true };
    if (forms.has[BODY_DECODED])
        forms.failed |= !(forms.decoder = decoder_new(coding));
    if (forms.has[BODY_PUSHED])
        forms.failed |= !(forms.pack = git_pack_new());
    return forms;
}

static void decode(struct body_forms *forms, struct slice input, struct body_step *step)
{
    struct slice rest = input;
    size_t produced = 0;
    bool is_sound = decoder_step(forms->decoder, &rest, step->decoded, sizeof step->decoded, &produced);
    step->texts[BODY_SENT] = slice_head(input, input.len - rest.len);
    step->texts[BODY_DECODED].len = produced;
    forms->is_draining = is_sound && produced == sizeof step->decoded;
    if (!is_sound || (produced == 0 && input.len > 0 && rest.len == input.len)) {
        decoder_free(forms->decoder);
        forms->decoder = NULL;
    }
}

static void unpack(struct body_forms *forms, struct body_step *step)
{
    struct slice rest = buffer_slice(&forms->unread_pack);
    step->texts[BODY_PUSHED].len = git_pack_step(forms->pack, &rest, step->pushed, sizeof step->pushed);
    buffer_consume(&forms->unread_pack, forms->unread_pack.len - rest.len);
    forms->failed |= forms->unread_pack.failed || git_pack_has_failed(forms->pack);
}

static bool has_more_of_pack(const struct body_forms *forms)
{
    return forms->pack && (forms->unread_pack.len > 0 || git_pack_has_more(forms->pack));
}

void body_forms_step(struct body_forms *forms, struct slice input, struct body_step *step)
{
    step->texts[BODY_SENT] = slice_head(input, 0);
    step->texts[BODY_DECODED] = (struct slice){ step->decoded, 0 };
    step->texts[BODY_PUSHED] = (struct slice){ step->pushed, 0 };
    if (!has_more_of_pack(forms)) {
        if (forms->decoder)
            decode(forms, slice_head(input, PACKED_STEP_BYTES), step);
        else
            step->texts[BODY_SENT] = slice_head(input, forms->pack ? PACKED_STEP_BYTES : BODY_STEP_BYTES);
        if (forms->pack)
            buffer_add(&forms->unread_pack, step->texts[forms->has[BODY_DECODED] ? BODY_DECODED : BODY_SENT]);
    }
    if (forms->pack)
        unpack(forms, step);
}

bool body_forms_have_more(const struct body_forms *forms)
{
    return forms->is_draining || has_more_of_pack(forms);
}

void body_step_wipe(struct body_step *step)
{
    explicit_bzero(step->decoded, step->texts[BODY_DECODED].len);
    explicit_bzero(step->pushed, step->texts[BODY_PUSHED].len);
}

size_t body_forms_memory(const struct body_forms *forms)
{
    return decoder_memory(forms->decoder) + git_pack_memory(forms->pack) + forms->unread_pack.size;
}

void body_forms_free(struct body_forms *forms)
{
    decoder_free(forms->decoder);
    git_pack_free(forms->pack);
    buffer_free(&forms->unread_pack);
}
