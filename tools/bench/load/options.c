#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_USAGE = 2,
    MAX_BODY_BYTES = 1 << 30,
    MAX_CONNECTIONS = 100000,
    MAX_EVENTS = 100000,
    MAX_MILLISECONDS = 600000,
};

static const char usage[] =
    "usage: keygate-load --port N --ca FILE --authority HOST:PORT --key KEY [OPTION...]\n"
    "\n"
    "Sends HTTPS requests to 127.0.0.1:N, and fails at the first wrong answer.\n"
    "\n"
    "  --login USER:PASSWORD  go through CONNECT, with this login\n"
    "  --group NAME           key exchange (X25519)\n"
    "  --hosts N              spread the connections over h0.HOST, h1.HOST and so on\n"
    "  --path PATH            what to ask for (/)\n"
    "  --request-bytes N      POST a body of this size\n"
    "  --body FILE            take that body, which is JSON, from this file\n"
    "  --key-field TEXT       what stands before the key (\"Authorization: Bearer \")\n"
    "  --coding NAME          accept this content coding\n"
    "  --event TEXT           the server-sent event to feed to the origin\n"
    "  --events N             how many of them answer a call (1)\n"
    "  --response-bytes N     size of the body that must come back (0)\n"
    "  --connections N        how many at once (1)\n"
    "  --streams N            speak HTTP/2, with N GETs at once on each connection\n"
    "  --milliseconds N       how long to go on (1000)\n"
    "  --mode MODE            reuse, fresh, idle, events or calls (reuse)\n"
    "\n"
    "Prints \"ready\" once connected and its results as JSON once done. After each it\n"
    "waits for a line on standard input, or for its end.\n";

static const struct option long_options[] = {
    { "port", required_argument, NULL, 'p' },
    { "login", required_argument, NULL, 'l' },
    { "ca", required_argument, NULL, 'C' },
    { "group", required_argument, NULL, 'g' },
    { "authority", required_argument, NULL, 'a' },
    { "hosts", required_argument, NULL, 'H' },
    { "path", required_argument, NULL, 'P' },
    { "key", required_argument, NULL, 'k' },
    { "key-field", required_argument, NULL, 'K' },
    { "coding", required_argument, NULL, 'z' },
    { "body", required_argument, NULL, 'b' },
    { "event", required_argument, NULL, 'e' },
    { "events", required_argument, NULL, 'E' },
    { "request-bytes", required_argument, NULL, 'q' },
    { "response-bytes", required_argument, NULL, 'r' },
    { "connections", required_argument, NULL, 'c' },
    { "streams", required_argument, NULL, 's' },
    { "milliseconds", required_argument, NULL, 't' },
    { "mode", required_argument, NULL, 'm' },
    { "help", no_argument, NULL, 'h' },
    { NULL, 0, NULL, 0 },
};

static _Noreturn void exit_with_usage(FILE *stream, int status)
{
    fputs(usage, stream);
    exit(status);
}

static size_t parse_number(const char *text, size_t least, size_t most)
{
    char *end = NULL;
    size_t number = strtoul(text, &end, 10);
    if (end == text || *end != '\0' || number < least || number > most)
        errx(EXIT_USAGE, "'%s' is not a number from %zu to %zu", text, least, most);
    return number;
}

static enum mode parse_mode(const char *text)
{
    if (strcmp(text, "reuse") == 0)
        return MODE_REUSE;
    if (strcmp(text, "fresh") == 0)
        return MODE_FRESH;
    if (strcmp(text, "idle") == 0)
        return MODE_IDLE;
    if (strcmp(text, "events") == 0)
        return MODE_EVENTS;
    if (strcmp(text, "calls") == 0)
        return MODE_CALLS;
    errx(EXIT_USAGE, "'%s' is not reuse, fresh, idle, events or calls", text);
}

static void set_option(struct options *options, int letter, const char *value)
{
    switch (letter) {
    case 'p':
        options->port = (uint16_t)parse_number(value, 1, UINT16_MAX);
        break;
    case 'l':
        options->login = value;
        break;
    case 'C':
        options->ca_file = value;
        break;
    case 'g':
        options->group = value;
        break;
    case 'a':
        options->authority = value;
        break;
    case 'H':
        options->hosts = parse_number(value, 1, MAX_CONNECTIONS);
        break;
    case 'P':
        options->path = value;
        break;
    case 'k':
        options->key = value;
        break;
    case 'K':
        options->key_field = value;
        break;
    case 'z':
        options->coding = value;
        break;
    case 'b':
        options->body_file = value;
        break;
    case 'e':
        options->event = value;
        break;
    case 'E':
        options->events = parse_number(value, 1, MAX_EVENTS);
        break;
    case 'q':
        options->request_bytes = parse_number(value, 0, MAX_BODY_BYTES);
        break;
    case 'r':
        options->response_bytes = parse_number(value, 0, MAX_BODY_BYTES);
        break;
    case 'c':
        options->connections = parse_number(value, 1, MAX_CONNECTIONS);
        break;
    case 's':
        options->streams = parse_number(value, 1, MAX_STREAMS);
        break;
    case 't':
        options->milliseconds = parse_number(value, 0, MAX_MILLISECONDS);
        break;
    case 'm':
        options->mode = parse_mode(value);
        break;
    case 'h':
        exit_with_usage(stdout, EXIT_SUCCESS);
    default:
        exit_with_usage(stderr, EXIT_USAGE);
    }
}

struct options options_parse(int argc, char **argv)
{
    struct options options = {
        .group = "X25519",
        .path = "/",
        .key_field = "Authorization: Bearer ",
        .event = "event: delta\ndata: {\"type\":\"delta\",\"index\":0,\"text\":\"a few more words\"}\n\n",
        .events = 1,
        .connections = 1,
        .milliseconds = 1000,
        .mode = MODE_REUSE,
    };
    int letter = 0;
    while ((letter = getopt_long(argc, argv, "", long_options, NULL)) != -1)
        set_option(&options, letter, optarg);
    if (optind != argc || !options.port || !options.ca_file || !options.authority || !options.key)
        exit_with_usage(stderr, EXIT_USAGE);
    if (options.streams && (options.request_bytes || options.hosts || options.mode != MODE_REUSE))
        errx(EXIT_USAGE, "--streams needs --mode reuse, and no --request-bytes or --hosts");
    return options;
}
