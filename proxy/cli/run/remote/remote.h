/*
 * A run whose server is elsewhere. Two threads stand in for the local channel, so that the terminal never
 * waits for the network: the renewer renews the lease, and the acceptor takes the jail's connections to the
 * server. Nothing that the server sends is trusted.
 */
#pragma once

#include "cli/command.h"

#include "keygate/jail/jail.h"
#include "keygate/policy/ports.h"

struct remote_run;

/*
 * Has the server begin a sandbox, and prints any error. It takes over `input`. `*sandbox` has only those
 * parts of the answer that a server elsewhere may decide. Free both results whatever happens.
 */
MUST_USE enum status remote_run_begin(const struct home *home, json_t *input, struct remote_run **run,
                                      json_t **sandbox);
/* Writes the server's CA into `folder`, and keeps it up to date there. */
MUST_USE bool remote_run_publish_ca(struct remote_run *run, const char *folder, struct error *error);
/* Starts the threads, so call it after the last fork(). `listener` is the jail's, and stays the caller's. */
MUST_USE bool remote_run_start(struct remote_run *run, int listener, const struct run_ports *ports,
                               struct error *error);
/* Whether another request has begun to wait for a person since the last call. */
bool remote_run_has_news(struct remote_run *run);
/* Stops the threads, and ends the sandbox. Gives the sum of the nodes' tallies, or NULL if none answered. */
json_t *remote_run_finish(struct remote_run *run);
/* It ends the sandbox if that has not been done. It takes NULL. */
void remote_run_free(struct remote_run *run);

/* The folder under `homes` for this server's kept homes, so that no server's agent sees another's. */
struct file_path remote_run_homes(const struct remote *remote);
