/* keygate-load: the benchmark's client. It stops just before and just after the measured part, with
 * its connections open, so that its driver can read the proxy's CPU clock and memory at rest. */
#include "crowd.h"
#include "options.h"
#include "script.h"
#include "tally.h"

#include <err.h>
#include <signal.h>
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
    struct script script = script_prepare(&options);
    struct crowd *crowd = crowd_new(&script, options.connections);
    signal(SIGPIPE, SIG_IGN);

    crowd_connect(crowd);
    puts("ready");
    hand_over_to_driver();

    double seconds = crowd_run(crowd, options.mode, (double)options.milliseconds / 1e3, &tally);
    printf("{\"requests\": %zu, \"seconds\": %.6f, \"median_latency\": %.9f}\n", tally.requests, seconds,
           tally_median(&tally));
    hand_over_to_driver();

    crowd_free(crowd);
    script_release(&script);
    return EXIT_SUCCESS;
}
