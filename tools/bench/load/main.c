/* keygate-load: the benchmark's client. It stops just before and just after the measured part, with
 * its connections open, so that its driver can read the proxy's CPU clock and memory at rest. */
#include "crowd.h"
#include "events.h"

#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static void hand_over_to_driver(void)
{
    if (fflush(stdout))
        err(EXIT_FAILURE, "cannot report");
    int character = 0;
    while (character != '\n' && character != EOF)
        character = getchar();
}

int main(int argc, char **argv)
{
    static struct tally tally;
    struct options options = options_parse(argc, argv);
    signal(SIGPIPE, SIG_IGN);

    bool is_fed = options.mode == MODE_EVENTS || options.mode == MODE_CALLS;
    struct events *events = is_fed ? events_open(&options) : NULL;
    struct crowd *crowd = events ? NULL : crowd_new(&options);
    if (crowd)
        crowd_connect(crowd);
    puts("ready");
    hand_over_to_driver();

    double wanted = (double)options.milliseconds / 1e3;
    double seconds =
        events ? events_run(events, wanted, &tally) : crowd_run(crowd, options.mode, wanted, &tally);
    printf("{\"requests\": %zu, \"seconds\": %.6f, \"median_latency\": %.9f}\n", tally.requests, seconds,
           tally_median(&tally));
    hand_over_to_driver();

    if (events)
        events_free(events);
    else
        crowd_free(crowd);
    return EXIT_SUCCESS;
}
