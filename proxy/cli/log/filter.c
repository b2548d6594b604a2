#include "filter.h"
#include "cli/print.h"

#include "keygate/os/clock.h"

static bool parse_moment(const struct invocation *invocation, const char *name, millis *moment,
                         struct error *error)
{
    const char *text = option_value(invocation, name);
    millis ago;
    if (text && duration_parse(slice_of(text), &ago))
        *moment = clock_wall() - ago;
    else if (text && !time_parse(slice_of(text), moment))
        return FAIL(
            error, "--%s takes a duration (15m means 15 minutes ago) or a time (2030-01-31T12:00:00Z)", name);
    return true;
}

static bool parse_decision(const char *text, const char **decision, struct error *error)
{
    for (enum decision each = 0; text && each < DECISIONS; each++) {
        if (slice_equal_nocase(slice_of(text), slice_of(decision_name(each))))
            *decision = decision_name(each);
    }
    return !text || *decision || FAIL(error, "'%s' is not a decision, such as allow, deny or log", text);
}

static bool parse_host(const char *text, struct host *host, struct error *error)
{
    struct ip ip;
    return !text || host_parse(slice_of(text), host) ||
           (ip_parse(slice_of(text), &ip) &&
            slice_to_string(slice_of(ip_format(&ip).text), host->name, HOST_SIZE)) ||
           FAIL(error, "--host takes a name or an address, with no scheme or port");
}

bool log_filter_parse(const struct invocation *invocation, struct log_filter *filter, struct host *host,
                      struct error *error)
{
    *filter = (struct log_filter){
        .sandbox = option_value(invocation, "sandbox"),
        .credential = option_value(invocation, "credential"),
        .owner = option_value(invocation, "owner"),
        .id = option_value(invocation, "id"),
        .until = NEVER,
        .host = option_value(invocation, "host") ? host->name : NULL,
    };
    return parse_decision(option_value(invocation, "decision"), &filter->decision, error) &&
           parse_host(option_value(invocation, "host"), host, error) &&
           parse_moment(invocation, "since", &filter->since, error) &&
           parse_moment(invocation, "until", &filter->until, error);
}
