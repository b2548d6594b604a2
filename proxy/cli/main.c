/* Finds the command, reads its arguments, and runs it. */
#include "command.h"
#include "help.h"
#include "target.h"

#include "keygate/base/shortage.h"
#include "keygate/base/table.h"
#include "keygate/jail/init.h"
#include "keygate/net/tls.h"
#include "keygate/os/notice.h"
#include "keygate/os/runner.h"
#include "keygate/os/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <termios.h>
#include <unistd.h>

const struct command *const commands[] = {
#define X(name) &name##_command,
    COMMANDS(X)
#undef X
        NULL,
};

const char *option_value(const struct invocation *invocation, const char *name)
{
    for (size_t i = 0; i < invocation->option_count; i++) {
        if (slice_equal(slice_of(invocation->options[i].name), slice_of(name)))
            return invocation->options[i].value;
    }
    return NULL;
}

enum status usage_error(const struct invocation *invocation, const char *format, ...)
{
    struct buffer message = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    notice("%s", buffer_string(&message));
    buffer_free(&message);
    const struct command *command = invocation->command;
    fprintf(stderr, "See `keygate %s%s--help`.\n", command ? command->name : "", command ? " " : "");
    return STATUS_USAGE;
}

enum status failure(const struct error *error)
{
    notice("%s", error->text);
    return STATUS_FAILED;
}

static const struct option *find_option(const struct option *options, struct suggestion *typed)
{
    for (; options && options->name; options++) {
        suggestion_offer(typed, options->name);
        if (slice_equal(typed->typed, slice_of(options->name)))
            return options;
    }
    return NULL;
}

/* Reads --name, --name=value or --name value at `*words`, and leaves it at the last word used. */
static enum status read_option(struct invocation *invocation, char ***words)
{
    struct slice rest = slice_of(strcmp(**words, "-h") == 0 ? "--help" : **words);
    bool joined = slice_has(rest, '=');
    slice_skip(&rest, SLICE("-"));
    slice_skip(&rest, SLICE("-"));
    struct suggestion typed = { .typed = slice_next(&rest, '=') };
    const struct option *option = find_option(common_options, &typed);
    if (!option)
        option = find_option(remote_options, &typed);
    if (!option && invocation->command)
        option = find_option(invocation->command->options, &typed);

    if (!option)
        return usage_error(invocation, "unknown option --%.*s; the nearest is --%s", SLICE_ARG(typed.typed),
                           typed.nearest);
    if (option->value ? !joined && !(*words)[1] : joined)
        return usage_error(invocation, "--%s %s", option->name,
                           option->value ? "needs a value" : "takes no value");
    if ((!option->repeats && option_value(invocation, option->name)) ||
        invocation->option_count == OPTIONS_MAX)
        return usage_error(invocation, "--%s is given too many times", option->name);
    const char *value = !option->value ? "" : joined ? rest.ptr : *++*words;
    invocation->options[invocation->option_count++] = (struct given_option){ option->name, value };
    return STATUS_DONE;
}

/* The number of words that name the command, or 0. */
static size_t words_matched(const struct command *command, char **words)
{
    size_t count = 0;
    for (struct slice name = slice_of(command->name); name.len > 0; count++) {
        if (!words[count] || !slice_equal(slice_next(&name, ' '), slice_of(words[count])))
            return 0;
    }
    return count;
}

static enum status read_command(struct invocation *invocation, char ***words)
{
    size_t longest = 0;
    for (size_t i = 0; commands[i]; i++) {
        size_t count = words_matched(commands[i], *words);
        if (count > longest) {
            longest = count;
            invocation->command = commands[i];
        }
    }
    if (longest > 0) {
        *words += longest - 1;
        return STATUS_DONE;
    }
    struct suggestion typed = { .typed = slice_of(**words) };
    for (size_t i = 0; commands[i]; i++)
        suggestion_offer(&typed, commands[i]->name);
    return usage_error(invocation, "unknown command '%s'; the nearest is '%s'", **words, typed.nearest);
}

/* A surplus argument is never quoted back: it may be a key. */
static enum status check_arguments(const struct invocation *invocation, size_t given)
{
    size_t most = 0, least = 0;
    for (struct slice names = slice_of(invocation->command->arguments); names.len > 0; most++)
        least += !slice_starts_with(slice_next(&names, ' '), SLICE("["));
    if (most > 0 && strstr(invocation->command->arguments, "..."))
        most = ARGUMENTS_MAX;
    if (given >= least && given <= most)
        return STATUS_DONE;
    return usage_error(invocation, "%s takes %s%s", invocation->command->name,
                       most ? invocation->command->arguments : "no arguments",
                       given > most && strstr(invocation->command->details, "standard input")
                           ? "; a key is never an argument, so type it at the prompt or pipe it in"
                           : "");
}

static struct termios first_modes;
static bool has_first_modes;

static bool has_terminal(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* Going on could print half an answer as if it were whole, or leave an option out of a call. */
static void give_up(void)
{
    if (has_first_modes && has_terminal())
        tcsetattr(STDIN_FILENO, TCSANOW, &first_modes);
    fputs("keygate: out of memory\n", stderr);
    _exit(STATUS_FAILED);
}

static enum status run_on_target(struct invocation *invocation)
{
    struct remote remote = { 0 };
    invocation->json = option_value(invocation, "json") != NULL;
    has_first_modes = has_terminal() && tcgetattr(STDIN_FILENO, &first_modes) == 0;
    if (invocation->command != &serve_command)
        shortage_handle_with(give_up);
    enum status status = target_choose(invocation, &remote);
    if (status == STATUS_DONE)
        status = invocation->command->run(invocation);
    invocation->home.remote = NULL;
    explicit_bzero(&remote, sizeof remote);
    return status;
}

static enum status run(char **words)
{
    struct invocation invocation = { 0 };
    size_t given = 0;
    bool wants_help = words[0] && strcmp(words[0], "help") == 0, options_ended = false;
    for (words += wants_help; *words; words++) {
        enum status status = STATUS_DONE;
        if (!options_ended && strcmp(*words, "--") == 0)
            options_ended = true;
        else if (!options_ended && (*words)[0] == '-' && (*words)[1])
            status = read_option(&invocation, &words);
        else if (!invocation.command && help_is_group(words))
            return help_group(words, wants_help);
        else if (!invocation.command)
            status = read_command(&invocation, &words);
        else if (given++ < ARGUMENTS_MAX)
            invocation.arguments[given - 1] = *words;
        if (status != STATUS_DONE)
            return status;
        options_ended |= given > 0 && invocation.command == &run_command; /* the rest are its command's */
    }

    wants_help |= option_value(&invocation, "help") != NULL;
    if (option_value(&invocation, "version"))
        return puts("keygate " KEYGATE_VERSION) < 0 ? STATUS_FAILED : STATUS_DONE;
    if (!invocation.command)
        return help_overview(wants_help);
    if (wants_help)
        return help_command(invocation.command);
    if (check_arguments(&invocation, given) != STATUS_DONE)
        return STATUS_USAGE;
    return run_on_target(&invocation);
}

/* A reader that has gone, as `head` does, is not worth a message. */
static bool finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    int cause = errno;
    struct pollfd output = { .fd = STDOUT_FILENO };
    if (poll(&output, 1, 0) <= 0 || !(output.revents & (POLLERR | POLLHUP)))
        notice("cannot write to standard output: %s", strerror(cause));
    return false;
}

static void seed_tables(void)
{
    struct siphash_key seed;
    if (getrandom(&seed, sizeof seed, 0) != sizeof seed) {
        perror("keygate: the kernel gives no random numbers");
        exit(STATUS_FAILED);
    }
    table_set_seed(&seed);
}

int main(int argc, char **argv)
{
    /* Any command may hold keys, so none can be dumped or traced. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    tls_recycle_buffers();
    seed_tables();
    admin_wipe_library_memory();
    supervisor_claim();
    if (argc > 1 && strcmp(argv[1], INIT_ARGUMENT) == 0)
        init_main(argv + 2);
    if (argc == 2 && strcmp(argv[1], RUNNER_ARGUMENT) == 0)
        runner_main();

    enum status status = run(argv + (argc > 0));
    if (!finish_output() && status == STATUS_DONE)
        status = STATUS_FAILED;
#ifdef __SANITIZE_ADDRESS__
    prctl(PR_SET_DUMPABLE, 1); /* LeakSanitizer traces the process at exit */
#endif
    return (int)status;
}
