/* Where keygate keeps its files. */
#pragma once

#include "keygate/os/file.h"

#define HOME_STORE "store.db"
#define HOME_REVOCATIONS "revocations"
#define HOME_CLOCK "clock"
#define HOME_PLACE "store.ini"
#define HOME_ID "node.id"
#define HOME_NEXT_CA "ca-next.crt"
#define HOME_MASTER_KEY "master.key"
#define HOME_MASTER_KEY_NEW "master.key.new" /* while it is rotated */
#define HOME_NOTIFY_KEY "notify.key"
#define HOME_CA_CERT "ca.crt"
#define HOME_CA_KEY "ca.key"
#define HOME_AUDIT "audit.jsonl"
#define HOME_LOG_HEAD "log.head"
#define HOME_SOCKET "admin.sock"
#define HOME_RUN_SOCKET "run.sock"
#define HOME_RESTART_SOCKET "restart.sock"
#define HOME_HOMES "homes"
#define HOME_RUNS "runs"
#define HOME_SERVER_LOG "serve.log"
#define HOME_LOCK "lock"
#define HOME_PUBLIC "public"
#define PUBLIC_CA "ca.pem"
#define PUBLIC_BUNDLE "bundle.pem"
#define PUBLIC_WGETRC "wgetrc"

/* All are absolute. */
struct home {
    struct file_path folder;
    struct file_path policy;
    struct file_path settings;   /* keygate's own folder for the policy, if that is another; or empty */
    const struct remote *remote; /* the server that a command is aimed at, and then the paths lead nowhere */
    bool uses_login;             /* there is no store here, and other commands go to a saved login's server */
};

/* `folder` and `policy` are what the user gave, or NULL for KEYGATE_HOME and the XDG folders. It leaves
 * `remote` as it is. */
MUST_USE bool home_locate(const char *folder, const char *policy, struct home *home, struct error *error);
/* Where `keygate login` keeps its logins. They are the user's, so neither --home nor KEYGATE_HOME moves it.
 */
MUST_USE bool home_logins_folder(struct file_path *folder, struct error *error);
/* The path of a file in the state folder. */
struct file_path home_file(const struct home *home, const char *name);
/* Fails with advice if `keygate init` has not run. */
MUST_USE bool home_check(const struct home *home, struct error *error);

/* As home_check(), but passes if the command is aimed at a remote server. */
MUST_USE static inline bool home_check_unless_remote(const struct home *home, struct error *error)
{
    return home->remote || home_check(home, error);
}

enum lock_result { LOCK_TAKEN, LOCK_BUSY, LOCK_FAILED };

/*
 * Tries for the lock that gives the right to change the store and write the log. Closing `*fd` gives it up.
 */
MUST_USE enum lock_result home_lock(const struct home *home, int *fd, struct error *error);

enum home_socket { SOCKET_FOR_ADMIN, SOCKET_FOR_RUNS, SOCKET_FOR_RESTARTS };

/* Listens on one of the home's sockets, which needs the lock. Returns -1 with errno set on failure. */
MUST_USE int home_socket_listen(const struct home *home, enum home_socket which);
/* Removes the home's sockets, which needs the lock. */
void home_sockets_remove(const struct home *home);
/* Connects to one of the home's sockets. Returns -1 with errno set on failure. */
MUST_USE int home_socket_connect(const struct home *home, enum home_socket which);
/* Whether a server listens on the admin socket. */
bool home_has_server(const struct home *home);
