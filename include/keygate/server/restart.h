/* Asking for a restart, on a connection to the home's SOCKET_FOR_RESTARTS. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/units.h"

/* The command may be newer than the server, so these values must never change. */
enum restart_report {
    RESTART_NO_ANSWER = 0,
    RESTART_WAITING = 'W', /* the two cannot overlap, so the old one stops first; another report follows */
    RESTART_DONE = 'D',    /* the text is the new server's process id */
    RESTART_FAILED = 'E',  /* the text says why; the old one goes on */
    RESTART_LOST = 'X',    /* the same, but the old one had made way */
};

/* The text of RESTART_FAILED if that is the cause. */
#define RESTART_BAD_POLICY "the policy is invalid"

/* `patience` is how long the new program may take to start. */
MUST_USE bool restart_order(int socket, millis patience);
/* Waits for the next report. */
MUST_USE enum restart_report restart_take_report(int socket, struct error *text);
