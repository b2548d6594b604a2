/*
 * What must survive a restart. Keys and sandbox seeds are encrypted before they reach the database. One
 * thread uses a store at a time. Only the holder of the home's lock writes to a store in a file; for one that
 * is shared, see fleet.h.
 */
#pragma once

#include "keygate/base/budget.h"
#include "keygate/base/ip.h"
#include "keygate/base/name.h"
#include "keygate/base/secret.h"
#include "keygate/base/units.h"
#include "keygate/store/place.h"

enum { HOME_ID_LEN = 32, SECRET_LABEL_SIZE = 2 * NAME_SIZE };

/* NAME, or NAME/OWNER. */
struct secret_label {
    char text[SECRET_LABEL_SIZE];
};

/* The label of a secret. `owner` may be empty. */
struct secret_label secret_label(const char *name, const char *owner);

/* In all records, the time of something that has not happened is 0, and no expiry is NEVER. */
struct secret_record {
    char name[NAME_SIZE], owner[NAME_SIZE]; /* the owner may be empty */
    uint64_t version;                       /* counts every add and rotation under this name */
    struct secret *key; /* NULL once revoked, and where the policy says that it comes from elsewhere */
    bool is_sourced;    /* so it is not revoked, though it has no key */
    bool is_material;   /* the key was stored for a credential with a type, and must never be sent as it is */
    millis added, expires, last_use;
    uint64_t revoked_through; /* sandboxes with a serial up to this one have lost it */
    uint64_t cut_before;      /* streams that used an earlier version must end */
};

static inline struct secret_label secret_record_label(const struct secret_record *record)
{
    return secret_label(record->name, record->owner);
}

struct usage {
    uint64_t allowed, denied;
    millis last_use;
};

struct sandbox_record {
    uint64_t id;           /* rises, and is never reused */
    uint64_t restarted_as; /* the id that a new sandbox would have had when its latest run began; or 0 */
    char name[NAME_SIZE], profile[NAME_SIZE];
    char owner[NAME_SIZE]; /* or empty */
    struct slice values;   /* a line of NAME=VALUE for each --set. A sandbox has its own copy. */
    struct digest seed;
    millis created, ttl, expires;
    bool revoked;
    enum pause { PAUSE_NONE, PAUSE_BY_PERSON, PAUSE_BY_QUARANTINE } paused;
    bool is_run;        /* it works only while a `keygate run` holds it */
    bool is_elsewhere;  /* that was last in another node's home */
    bool is_remote;     /* that `run` is on another machine, and holds it on every node by a lease */
    millis lease_until; /* as it was read or first written; in memory, see `struct sandbox` */
    enum effect ceiling;
    struct budgets budgets; /* beside its profile's */
    bool has_source;
    struct cidr source;
    struct usage usage;
};

/*
 * The number that is compared with a secret's `revoked_through`: the sandbox has lost the key if this is no
 * greater.
 */
static inline uint64_t sandbox_record_serial(const struct sandbox_record *record)
{
    return record->restarted_as > record->id ? record->restarted_as : record->id;
}

/* A key that is, or once was, stored. Only a keyed fingerprint of it is kept. */
struct key_history {
    struct secret_label label; /* empty if the key is unknown */
    uint64_t version;
    bool revoked;
    millis last_use;
};

enum { CHAIN_MAC_LEN = 32 };

/* The newest line of the audit log that is known to be on disk. */
struct checkpoint {
    uint64_t seq;
    char mac[CHAIN_MAC_LEN + 1];
};

/* How far one node has written its log. */
struct log_head {
    struct checkpoint checkpoint;
    char node[NAME_SIZE]; /* empty, with no limit on the times, unless the store is shared */
    millis began, saved;  /* when its first checkpoint was stored, and when this one was */
    bool is_own;
};

struct log_heads {
    struct log_head *items;
    size_t count;
};

/* Stands for all traffic where a paused credential's name would. */
#define PAUSE_ALL "*"

/* A visitor returns false when out of memory. A secret_visitor takes over the record's key. */
typedef bool secret_visitor(void *context, struct secret_record *record);
typedef bool sandbox_visitor(void *context, const struct sandbox_record *record);
typedef bool name_visitor(void *context, uint64_t sandbox_id, const char *name, uint64_t count);

struct store;

/* Makes whichever of the master key and the store is missing. */
MUST_USE bool store_create(const struct store_place *place, struct error *error);
/* A store of an older format is brought up to date. One of a newer format is refused, untouched. */
MUST_USE struct store *store_open(const struct store_place *place, struct error *error);
/* Fails if store_open() is sure to, but changes nothing. A file's migration is tried on a copy. */
MUST_USE bool store_try_opening(const struct store_place *place, struct error *error);
/* The format to which store_open() brings a store. */
MUST_USE int store_newest_format(void);
/* Closes the store, and wipes its keys. */
void store_close(struct store *store);

/* Visits the secret with the label `only`, or all for NULL. */
MUST_USE bool store_each_secret(struct store *store, const char *only, secret_visitor *visit, void *context,
                                struct error *error);
/* Visits the sandbox with the id `only`, or all for 0, in the order of their ids. */
MUST_USE bool store_each_sandbox(struct store *store, uint64_t only, sandbox_visitor *visit, void *context,
                                 struct error *error);
/* Visits each credential that was withdrawn from the sandbox `only`, or from any for 0. */
MUST_USE bool store_each_withdrawal(struct store *store, uint64_t only, name_visitor *visit, void *context,
                                    struct error *error);
/* Visits each rule's count of uses by the sandbox `only`, or by any for 0. */
MUST_USE bool store_each_use(struct store *store, uint64_t only, name_visitor *visit, void *context,
                             struct error *error);
/* Visits the name of each paused credential, and PAUSE_ALL if all traffic is paused. */
MUST_USE bool store_each_pause(struct store *store, name_visitor *visit, void *context, struct error *error);
/* Visits the label and the version under which that key was stored, each time that it was. */
MUST_USE bool store_each_copy_of_key(struct store *store, const struct key_history *key, name_visitor *visit,
                                     void *context, struct error *error);
/* Looks a key up by its fingerprint, among those that are or once were stored. */
MUST_USE bool store_find_key(struct store *store, struct slice key, struct key_history *history,
                             struct error *error);

/* The key of the log's chain. */
struct digest store_audit_key(const struct store *store);
/* Lists every node that has written a log, even if it has gone since. */
MUST_USE bool store_list_log_heads(struct store *store, struct arena *arena, struct log_heads *heads,
                                   struct error *error);
/* Reads the log's checkpoint. `log_path` is where the log was last written, or empty. */
MUST_USE bool store_get_checkpoint(struct store *store, struct checkpoint *checkpoint,
                                   struct file_path *log_path, struct error *error);

/*
 * Writes go between store_begin() and one of store_commit() and store_rollback(). The first failure is kept,
 * makes the rest do nothing, and is reported by store_check() and store_commit(). A commit is durable. A
 * shared store takes none unless it is locked.
 */
void store_begin(struct store *store);
/* False, with the cause, if a write has failed since store_begin(). */
MUST_USE bool store_check(struct store *store, struct error *error);
/* Makes the writes since store_begin() durable. False if that, or any of them, failed. */
MUST_USE bool store_commit(struct store *store, struct error *error);
/* Discards the writes since store_begin(). */
void store_rollback(struct store *store);

/*
 * Stores a secret. Any key that this replaces is erased from the files at the commit, and so are a revoked
 * secret's tokens.
 */
void store_put_secret(struct store *store, const struct secret_record *record);
/* Stores the `last_use` of this version of a secret, if that is later than the stored one. */
void store_put_secret_use(struct store *store, const struct secret_record *record);
/* Stores a new sandbox, and sets the record's id. */
void store_add_sandbox(struct store *store, struct sandbox_record *record);
/* Gives a sandbox a new serial for a new run, and sets the record's `restarted_as` to it. */
void store_restart_sandbox(struct store *store, struct sandbox_record *record);
/* Stores what can change in a sandbox. It never undoes a revocation. */
void store_update_sandbox(struct store *store, const struct sandbox_record *record);
/* Adds `more` to a sandbox's counts of requests. */
void store_add_sandbox_usage(struct store *store, uint64_t id, const struct usage *more);
/* Records that a credential is withdrawn from a sandbox. */
void store_put_withdrawal(struct store *store, uint64_t sandbox_id, const char *credential);
/* Sets how often a sandbox has used a rule. */
void store_put_uses(struct store *store, uint64_t sandbox_id, const char *rule, uint64_t uses);
/* Pauses or resumes a credential, or all traffic for PAUSE_ALL. */
void store_put_pause(struct store *store, const char *credential, bool paused);
/* Records the log's checkpoint and path. */
void store_put_checkpoint(struct store *store, const struct checkpoint *checkpoint, const char *log_path);
/* Changes the master key. The previous one still opens the store until `old_until`. */
void store_put_master_key(struct store *store, const struct digest *master_key, millis old_until);
/* Outside a transaction: makes HOME_MASTER_KEY_NEW the home's key, if it is the one that the store has. */
MUST_USE bool store_settle_master_key(struct store *store, const struct home *home, struct error *error);
/* Changes the time until which the previous master key opens the store. */
void store_end_master_key(struct store *store, millis old_until);
/* Erases the previous master key's way into the store, if its time is over. */
void store_forget_master_key(struct store *store, millis now);

enum { SANDBOXES_FORGOTTEN_MAX = 200 };

/*
 * Deletes some of the sandboxes that expired before that time and have no items left. Fills `ids` with them,
 * and returns how many.
 */
size_t store_forget_sandboxes(struct store *store, millis ended_before,
                              uint64_t ids[SANDBOXES_FORGOTTEN_MAX]);
/* Deletes the notes of changes that were made before that time. */
void store_forget_changes(struct store *store, millis before);
/*
 * Applies expiry_made_final() to each key, sandbox, grant and admin token that expires between those times.
 */
void store_make_expiries_final(struct store *store, millis after, millis through);
/* Sets when the lease of a remote run ends. store_update_sandbox() leaves that alone. */
void store_put_run_lease(struct store *store, uint64_t sandbox_id, millis until);
