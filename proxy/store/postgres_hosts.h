/*
 * The hosts that a PostgreSQL URL lists. libpq is given one at a time, because when it is polled it never
 * moves past one that is silent.
 */
#pragma once

#include "libpq.h"

#include "keygate/base/units.h"

struct postgres_hosts {
    PQconninfoOption *options;
    size_t count;    /* at least 1 */
    millis patience; /* for logging in to one */
};

/* It gives no cause, since libpq's words would quote the URL, and so any password. */
MUST_USE bool postgres_hosts_parse(const char *url, struct postgres_hosts *hosts);
void postgres_hosts_free(struct postgres_hosts *hosts);
/* Starts to connect to one of them. NULL only without memory. */
MUST_USE PGconn *postgres_hosts_dial(const struct postgres_hosts *hosts, size_t index);
