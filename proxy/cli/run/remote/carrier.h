/* What the carrier's thread and its connections share. */
#pragma once

#include "internal.h"

#include "keygate/net/timer.h"

#include <openssl/ssl.h>

struct carrier {
    struct remote_run *run;
    pthread_t thread;
    bool has_thread;
    struct loop loop;
    struct timer tick;
    struct event *acceptable;
    struct list crossings;
    size_t opening;       /* how many of them are connecting to the server */
    size_t next_address;  /* rises when one fails */
    SSL_SESSION *session; /* to resume, or NULL */
};

/* crossing.c: one connection from the jail, with its other half. The first takes over `fd`. */
void crossing_open(struct carrier *carrier, int fd);
/* Sees to deadlines and retries. */
void crossings_tick(struct carrier *carrier);
void crossings_abort(struct carrier *carrier);
