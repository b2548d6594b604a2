/*
 * Searches files for secrets by their shape, as the gateway does a request's body, to show what would raise
 * an alarm. It reads one path from each line of standard input, and prints each find's kind, file and offset.
 *
 *     find /usr/share/doc -type f | keygate-survey [POLICY]
 */
#include "keygate/os/file.h"
#include "keygate/policy/policy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FILE_MAX = 256 * 1024 * 1024 };

struct survey {
    const char *path;
    struct buffer seen; /* the fingerprints of that file's finds */
    uint64_t files, bytes, finds;
};

static void print_find(void *context, const struct shape_find *find)
{
    struct survey *survey = context;
    struct slice fingerprint = { (const char *)&find->fingerprint, sizeof find->fingerprint };
    struct slice seen = { survey->seen.data, survey->seen.len };
    if (slice_find(seen, fingerprint) < seen.len)
        return;
    buffer_add(&survey->seen, fingerprint);
    survey->finds++;
    printf("%s\t%s\t%" PRIu64 "\n", find->shape->name, survey->path, find->start);
}

static bool search_file(const struct shapes *shapes, struct survey *survey, struct error *error)
{
    struct buffer text = { .cap = FILE_MAX };
    buffer_truncate(&survey->seen, 0);
    bool ok = file_read(survey->path, &text, error);
    if (ok && !shapes_find(shapes, buffer_slice(&text), (struct shape_listener){ print_find, survey }))
        ok = FAIL(error, "out of memory");
    survey->files += ok;
    survey->bytes += ok ? text.len : 0;
    buffer_free(&text);
    return ok;
}

int main(int count, char *arguments[])
{
    struct diagnostics diagnostics = { 0 };
    struct policy *policy = count > 1 ? policy_load(arguments[1], &diagnostics)
                                      : policy_compile("keygate.ini", SLICE(""), &diagnostics);
    diagnostics_free(&diagnostics);
    if (!policy) {
        fputs("The policy cannot be loaded. `keygate check` says why.\n", stderr);
        return EXIT_FAILURE;
    }
    struct survey survey = { 0 };
    struct error error;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        survey.path = line;
        if (!search_file(&policy->shapes, &survey, &error))
            fprintf(stderr, "%s\n", error.text);
    }
    fprintf(stderr, "%" PRIu64 " finds in %" PRIu64 " files of %" PRIu64 " bytes\n", survey.finds,
            survey.files, survey.bytes);
    free(line);
    buffer_free(&survey.seen);
    policy_free(policy);
    return EXIT_SUCCESS;
}
