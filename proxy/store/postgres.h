/* A connection to PostgreSQL on which nothing waits for ever. One that falls silent is dropped. */
#pragma once

#include "database.h"
#include "postgres_hosts.h"

#define CHANNEL_OF_CHANGES "keygate_changes"
#define CHANNEL_OF_ANSWERS "keygate_answers"

struct postgres {
    struct postgres_hosts hosts;
    size_t host;         /* the one that is in use, or is to be tried */
    size_t failed_hosts; /* in this round of them all */
    PGconn *link;        /* NULL while there is none */
    bool is_ready;       /* or else the link is still being made */
    short awaited;       /* the poll() event that making the link needs next */
    millis began;        /* when its address was first tried */
    uint64_t session;    /* rises with each link that is made */
    struct error lost;   /* why there is no link */

    millis patience;
    bool streams; /* its results, a row at a time */
    int bell;     /* an eventfd, which tells of news that a query has read */
    int watch;    /* an epoll of that and of the socket */
    unsigned news;
};

/*
 * Goes on making a connection, trying each host in turn. False once all have failed, or at `deadline`, after
 * which another call carries on.
 */
MUST_USE bool postgres_reach(struct postgres *postgres, millis deadline);
void postgres_drop(struct postgres *postgres, const char *why);
/* Drops the connection, and makes the next one to another host first. */
void postgres_leave_host(struct postgres *postgres, const char *why);
/* The next result of what has been sent; NULL after the last, or once the connection is dropped. */
MUST_USE PGresult *postgres_result(struct postgres *postgres);
/* Notes the notifications that have been read. */
void postgres_collect_news(struct postgres *postgres);
