/*
 * Work that crosses between a worker and the control thread, which alone may use the store. A worker posts an
 * errand, and is nudged when it is done. The control thread has a request sent by posting a dispatch, which
 * comes back as an errand.
 */
#pragma once

#include "keygate/base/list.h"
#include "keygate/policy/decide.h"

#include <pthread.h>

#define STOPPING REFUSE(OVERLOADED, "the server is stopping")

struct control;

enum errand_state { ERRAND_OPEN, ERRAND_DONE, ERRAND_ABANDONED };

/* Each kind of errand has this as its first member. */
struct errand {
    struct link link;
    /* On the control thread, which must then call errand_finish(), at once or later. */
    void (*run)(struct control *control, struct errand *errand);
    _Atomic enum errand_state state;
    atomic_int holders;

    struct sandbox *sandbox;
    struct request_id id;
    struct buffer text, parcel;  /* each kind says what for */
    struct refusal refusal;      /* its outcome */
    struct refusal left_because; /* none if the client hung up */
};

/* Zeroed but for what is given, and held by the caller. NULL if there is no memory. */
MUST_USE void *errand_new(size_t size, void (*run)(struct control *, struct errand *),
                          struct sandbox *sandbox);
void errand_release(struct errand *errand);
/* Gives up the control thread's hold. False if the worker has stopped waiting. */
bool errand_finish(struct errand *errand, struct refusal refusal);
/* For the worker, which still holds it afterwards. False if it is done already. */
bool errand_abandon(struct errand *errand, struct refusal why);

/* A request for a worker to send. Its `parcel` goes out as the request, and comes back as the answer's body.
 */
struct dispatch {
    struct errand errand; /* its sandbox is the state's own for a call of keygate's */
    char approver[ACTOR_SIZE];
    bool is_edited;
    char credential[NAME_SIZE]; /* whose provider keygate calls; empty for a notification, whose URL is secret
                                 */

    bool may_have_arrived;
    int status; /* the origin's, or 0 */
    bool is_cut;
    char location[512];      /* the start of the answer's Location, or empty */
    struct endpoint address; /* that was dialled; port 0 if none was */
};

enum tray { TRAY_ERRANDS, TRAY_DISPATCHES, TRAY_RECORDINGS, TRAYS };

struct desk {
    pthread_mutex_t mutex;
    struct list trays[TRAYS];
    atomic_size_t dispatches;
    int bell; /* an eventfd that wakes the control thread */
};

void desk_init(struct desk *desk, int bell);
void desk_ring(const struct desk *desk);
/* The tray holds it too, and whoever takes it has that hold. Only TRAY_ERRANDS rings the bell. */
void desk_post(struct desk *desk, enum tray tray, struct errand *errand);
/* The oldest, or NULL. */
struct errand *desk_take(struct desk *desk, enum tray tray);
