#include "inspecting.h"

#include "keygate/inspect/git.h"

#define AS_PUSH TYPED("application/x-git-receive-pack-request")
#define FROM_GIT "User-Agent: git/2.39\r\n"
#define ID "1234567890abcdef1234567890abcdef12345678"
#define NONE "0000000000000000000000000000000000000000"
#define LONG_ID ID "1234567890abcdef12345678"
#define UPDATE ID " " ID " "
#define CERTIFICATE "push-cert$ report-status|certificate version 0.1\n|pusher A 1 +0000\n|nonce 1-a\n|"
#define SIGNATURE "-----BEGIN PGP SIGNATURE-----\n|\n|AAAA\n|-----END PGP SIGNATURE-----\n|"
#define SIGNED_END SIGNATURE "push-cert-end\n|"
#define TO_A UPDATE "refs/heads/a\n|"
#define TO_MAIN UPDATE "refs/heads/main\n|"

/* `lines` are separated by |, and $ stands for NUL. An empty one is a flush. After > the bytes are raw. */
static struct buffer packets_of(const char *lines)
{
    struct buffer out = { 0 };
    struct slice raw = slice_of(lines), rest = slice_next(&raw, '>');
    while (rest.len > 0) {
        struct slice line = slice_next(&rest, '|');
        buffer_printf(&out, "%04zx", line.len ? line.len + 4 : 0);
        for (size_t i = 0; i < line.len; i++)
            buffer_add_byte(&out, (char)(line.ptr[i] == '$' ? '\0' : line.ptr[i]));
    }
    buffer_add(&out, raw);
    return out;
}

static void check(struct body_row row)
{
    struct buffer body = packets_of(row.body);
    check_reading(PROTOCOL_GIT, NULL, AS_PUSH, buffer_slice(&body), row.outcome);
    check_mutations(PROTOCOL_GIT, NULL, AS_PUSH, buffer_slice(&body));
    buffer_free(&body);
}

TEST(a_push_gives_its_refs)
{
    static const struct body_row rows[] = {
        { UPDATE "refs/heads/a$ report-status||>PACK", "refs/heads/a" },
        { NONE " " ID " refs/tags/v1\n||>PACK", "refs/tags/v1" },
        { UPDATE "refs/heads/a$|" ID " " NONE " refs/heads/b||", "refs/heads/a delete:refs/heads/b" },
        { LONG_ID " " LONG_ID " refs/heads/a||", "refs/heads/a" },
        { "shallow " ID "\n|" UPDATE "refs/heads/a||", "refs/heads/a" },
        { UPDATE "refs/heads/caf\xc3\xa9||", "refs/heads/caf\xc3\xa9" },
        { UPDATE "refs/heads/a||" UPDATE "refs/heads/in-the-pack||", "refs/heads/a" },
        { "|", "" },
        { CERTIFICATE "\n|" TO_A ID " " NONE " refs/heads/b\n|" SIGNED_END "|>PACK",
          "refs/heads/a delete:refs/heads/b" },
        { "shallow " ID "\n|" CERTIFICATE "\n|" TO_A SIGNED_END "|", "refs/heads/a" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(rows[i]);
    check_reading(PROTOCOL_GIT, NULL, AS_JSON, SLICE("0000"), OTHER_TYPE);
}

TEST(a_doubtful_push_is_unreadable)
{
    static const char *const rows[] = {
        "",
        ">000",
        ">0001",
        ">00040000",
        ">00zz",
        ">ffff",
        "|>PACK",
        "|" UPDATE "refs/heads/a||",
        UPDATE "refs/heads/a|",
        "push-cert$ report-status||",
        "shallow x||",
        ID " refs/heads/a||",
        ID " " LONG_ID " refs/heads/a||",
        UPDATE "HEAD||",
        UPDATE " refs/heads/a||",
        UPDATE "refs/heads/a/../main||",
        UPDATE "refs/heads//a||",
        UPDATE "refs/heads/./a||",
        UPDATE "refs/heads/a/||",
        UPDATE "refs/heads/a b||",
        UPDATE "refs/heads/a\nb||",
        UPDATE "refs/heads/a@{1}||",
        UPDATE "refs/heads/a:b||",
        UPDATE "refs/heads/a\\b||",
        UPDATE "refs/heads/a$ push-options||ci.skip|",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check((struct body_row){ rows[i], UNREADABLE });
}

TEST(a_certificate_that_could_hide_a_command_or_an_option_is_unreadable)
{
    static const char *const rows[] = {
        CERTIFICATE "\n|" SIGNED_END "|",
        CERTIFICATE "\n|" TO_A "push-cert-end\n||",
        CERTIFICATE "\n|" TO_A SIGNATURE "|",
        CERTIFICATE "\n|" TO_A SIGNED_END TO_MAIN "|",
        CERTIFICATE "\n|" TO_A SIGNED_END CERTIFICATE "\n|" TO_MAIN SIGNED_END "|",
        CERTIFICATE "\n|" TO_A SIGNATURE TO_MAIN "push-cert-end\n||",
        CERTIFICATE "\n|" TO_A SIGNATURE SIGNED_END "|",
        CERTIFICATE "\n|" UPDATE "refs/heads/a|-b\n|" SIGNED_END "|",
        CERTIFICATE "\n|" UPDATE "refs/heads/a$\n|" SIGNED_END "|",
        CERTIFICATE "pushee x\n\n" TO_MAIN "\n|" TO_A SIGNED_END "|",
        CERTIFICATE TO_MAIN "\n|" TO_A SIGNED_END "|",
        CERTIFICATE "push-option merge\n|\n|" TO_A SIGNED_END "|",
        TO_MAIN CERTIFICATE "\n|" TO_A SIGNED_END "|",
        "push-cert$|certificate version 0.2\n|\n|" TO_A SIGNED_END "|",
        "push-cert$ push-options|certificate version 0.1\n|\n|" TO_A SIGNED_END "|merge||",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check((struct body_row){ rows[i], UNREADABLE });
}

TEST(only_the_commands_of_a_signed_push_are_taken)
{
    struct buffer body = packets_of(CERTIFICATE "\n|" TO_A SIGNED_END "|" TO_MAIN);
    struct slice rest = buffer_slice(&body);
    struct git_command command;
    assert_true(git_take_command(&rest, &command));
    assert_true(slice_equal(command.ref, SLICE("refs/heads/a")));
    assert_false(git_take_command(&rest, &command));
    buffer_free(&body);
}

TEST(a_push_is_known_as_soon_as_its_commands_and_options_have_come)
{
    struct buffer body =
        packets_of(UPDATE "refs/heads/a|" UPDATE "refs/heads/b$ push-options||ci.skip|x=1\n||>PACK");
    struct specimen specimen = specimen_of(NULL, AS_PUSH, buffer_slice(&body));
    for (size_t len = 0; len <= body.len; len++) {
        inspection_receive(&specimen.inspection, slice_head(buffer_slice(&body), len), false);
        struct buffer out = describe_operations(&specimen.inspection, PROTOCOL_GIT);
        CHECK_WRITTEN(&out, len < body.len - strlen("PACK") ? UNSEEN : "refs/heads/a refs/heads/b");
    }
    struct buffer options = describe_names(NO_OBSTACLE, buffer_slice(&specimen.inspection.push.options));
    CHECK_WRITTEN(&options, "ci.skip x=1");
    specimen_free(&specimen);
    buffer_free(&body);
}

TEST(a_probe_is_known_only_once_the_body_has_ended)
{
    struct specimen specimen = specimen_of(NULL, AS_PUSH, SLICE("0000PACK"));
    inspection_receive(&specimen.inspection, SLICE("0000"), false);
    struct buffer out = describe_operations(&specimen.inspection, PROTOCOL_GIT);
    CHECK_WRITTEN(&out, UNSEEN);
    specimen_free(&specimen);
}

TEST(the_limit_is_on_the_commands_and_not_on_the_pack)
{
    struct buffer body = { 0 };
    git_write_command(SLICE("refs/heads/a"), &body);
    git_write_command(SLICE(":refs/heads/b"), &body);
    git_write_flush(&body);
    size_t commands = body.len;
    add_repeated(&body, "PACK", 100);
    for (size_t limit = commands - 1; limit <= commands; limit++) {
        struct specimen specimen = specimen_of(NULL, AS_PUSH, buffer_slice(&body));
        specimen.inspection.limit = limit;
        struct buffer out = describe_operations(&specimen.inspection, PROTOCOL_GIT);
        CHECK_WRITTEN(&out, limit < commands ? UNREADABLE : "refs/heads/a delete:refs/heads/b");
        specimen_free(&specimen);
    }
    buffer_free(&body);
}

TEST(a_refusal_takes_the_form_that_the_client_asked_for)
{
    static const struct {
        const char *fields, *body, *answer;
    } rows[] = {
        { AS_PUSH, UPDATE "refs/a$ report-status|" ID " " NONE " refs/b||",
          "000eunpack ok\n0011ng refs/a no\n0011ng refs/b no\n0000" },
        { AS_PUSH, UPDATE "refs/a$ report-status-v2 side-band-64k||",
          "0008\2why0006\2\n0028\001000eunpack ok\n0011ng refs/a no\n00000000" },
        { AS_PUSH, UPDATE "refs/a||", NULL },
        { AS_PUSH, ">junk", NULL },
        { AS_PUSH FROM_GIT, "|", "" },
        { AS_PUSH, "|", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct buffer body = packets_of(rows[i].body), out = { 0 };
        struct specimen specimen = specimen_of(NULL, rows[i].fields, buffer_slice(&body));
        struct buffer refs = describe_operations(&specimen.inspection, PROTOCOL_GIT);
        bool is_written = git_write_report(&specimen.inspection, SLICE("no"), SLICE("why"), &out);
        CHECK(is_written == (rows[i].answer != NULL), rows[i].body);
        CHECK_WRITTEN(&out, is_written ? rows[i].answer : "");
        specimen_free(&specimen);
        buffer_free(&refs);
        buffer_free(&body);
    }
}

TEST(a_push_is_known_by_the_end_of_its_path)
{
    static const char *const pushes[] = { "/a.git/git-receive-pack", "/git-receive-pack//",
                                          "/a/GIT-Receive-Pack" };
    static const char *const others[] = { "", "/", "/a/git-upload-pack", "/agit-receive-pack",
                                          "/git-receive-pack/a" };
    for (size_t i = 0; i < COUNT_OF(pushes); i++)
        CHECK(git_path_is_push(slice_of(pushes[i])), pushes[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        CHECK(!git_path_is_push(slice_of(others[i])), others[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push_gives_its_refs),
        cmocka_unit_test(a_doubtful_push_is_unreadable),
        cmocka_unit_test(a_certificate_that_could_hide_a_command_or_an_option_is_unreadable),
        cmocka_unit_test(only_the_commands_of_a_signed_push_are_taken),
        cmocka_unit_test(a_push_is_known_as_soon_as_its_commands_and_options_have_come),
        cmocka_unit_test(a_probe_is_known_only_once_the_body_has_ended),
        cmocka_unit_test(the_limit_is_on_the_commands_and_not_on_the_pack),
        cmocka_unit_test(a_refusal_takes_the_form_that_the_client_asked_for),
        cmocka_unit_test(a_push_is_known_by_the_end_of_its_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
