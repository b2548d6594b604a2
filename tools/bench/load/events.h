/*
 * Times server-sent events, or the model calls that they answer. This program is both their source, behind
 * the origin, and their reader, so one clock sees each leave and arrive. Failures end the program.
 */
#pragma once

#include "options.h"
#include "tally.h"

struct events;

/* Returns once the first event, or the first whole reply, has come through. */
struct events *events_open(const struct options *options);
/* Sends one event or call at a time for `seconds`, and returns the time that this took. */
double events_run(struct events *events, double seconds, struct tally *tally);
void events_free(struct events *events);
