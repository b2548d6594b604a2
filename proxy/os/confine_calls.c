#include "keygate/os/confine.h"

#include "keygate/base/slice.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* For keygate and its libraries, on any processor. A name that this one lacks is skipped. */
static const char needed[] =
    /* memory */
    "brk madvise mlock mremap munmap "
    /* threads and signals */
    "exit exit_group futex futex_time64 get_robust_list membarrier restart_syscall rseq rt_sigaction "
    "rt_sigpending rt_sigprocmask rt_sigreturn rt_sigtimedwait sched_getaffinity sched_yield set_robust_list "
    "sigaltstack sigreturn "
    /* facts */
    "clock_getres clock_gettime clock_gettime64 clock_nanosleep getcpu getcwd getegid geteuid getgid getpid "
    "getpriority getrandom getrlimit getrusage gettid gettimeofday getuid nanosleep sysinfo time ugetrlimit uname "
    /* descriptors */
    "close dup dup2 dup3 epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd2 "
    "pipe2 poll ppoll read readv timerfd_create timerfd_settime timerfd_settime64 write writev "
    /* files */
    "_llseek access faccessat faccessat2 fchmod fchown fdatasync flock fstat fstat64 fstatat64 fstatfs fsync "
    "ftruncate ftruncate64 getdents64 lseek lstat memfd_create mkdir mkdirat newfstatat open openat pread64 "
    "pwrite64 readlink readlinkat rename renameat renameat2 rmdir sendfile stat statfs statx unlink unlinkat "
    /* sockets */
    "accept4 bind connect getpeername getsockname getsockopt listen recv recvfrom recvmsg send sendmmsg sendmsg "
    "sendto setsockopt shutdown"
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    " clone getdents getppid prctl prlimit64 ptrace wait4" /* at exit, a sanitizer traces the process */
#endif
    ;

struct filter {
    scmp_filter_ctx context;
    int failure; /* a negative errno */
};

static void allow_named(struct filter *filter, const char *names)
{
    char name[32];
    for (struct slice rest = slice_of(names); !filter->failure && rest.len > 0;) {
        int call = slice_to_string(slice_next(&rest, ' '), name, sizeof name)
                       ? seccomp_syscall_resolve_name(name)
                       : __NR_SCMP_ERROR;
        if (call != __NR_SCMP_ERROR)
            filter->failure = seccomp_rule_add(filter->context, SCMP_ACT_ALLOW, call, 0);
    }
}

/* Allows a call whose argument of that index has `value` in the bits of `mask`. */
static void allow_if(struct filter *filter, int call, unsigned argument, uint32_t mask, uint32_t value)
{
    if (!filter->failure)
        filter->failure = seccomp_rule_add(filter->context, SCMP_ACT_ALLOW, call, 1,
                                           SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

enum { TYPE_BITS = 0xf };

static void allow_unix_socket(struct filter *filter, unsigned type)
{
    if (!filter->failure)
        filter->failure =
            seccomp_rule_add(filter->context, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
                             SCMP_A0(SCMP_CMP_EQ, AF_UNIX, 0), SCMP_A1(SCMP_CMP_MASKED_EQ, TYPE_BITS, type));
}

/*
 * A Unix socket could lead to a service that runs commands, such as Docker. Datagrams are for the supervisor.
 * A pair of sequenced sockets, which can be connected to nothing else, is for the runner. A single one
 * could order a restart, and is never allowed.
 */
static void allow_sockets(struct filter *filter, bool dials_unix_sockets)
{
    allow_if(filter, SCMP_SYS(socket), 0, UINT32_MAX, AF_INET);
    allow_if(filter, SCMP_SYS(socket), 0, UINT32_MAX, AF_INET6);
    allow_if(filter, SCMP_SYS(socketpair), 1, TYPE_BITS, SOCK_SEQPACKET);
    allow_unix_socket(filter, SOCK_DGRAM);
    if (dials_unix_sockets)
        allow_unix_socket(filter, SOCK_STREAM);
}

/* Other requests can type into a terminal, or have a signal sent to another process. */
static void allow_controls(struct filter *filter)
{
    static const uint32_t requests[] = { SIOCOUTQ, SIOCOUTQNSD, FIONREAD, FIONBIO };
    static const uint32_t commands[] = { F_DUPFD_CLOEXEC, F_GETFD, F_SETFD,   F_GETFL,  F_SETFL,
                                         F_GETLK,         F_SETLK, F_GETLK64, F_SETLK64 };
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        allow_if(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, requests[i]);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        allow_if(filter, SCMP_SYS(fcntl), 1, UINT32_MAX, commands[i]);
        allow_if(filter, SCMP_SYS(fcntl64), 1, UINT32_MAX, commands[i]);
    }
}

/* A library can still be loaded, but no mapping is both written and run. */
static void allow_memory(struct filter *filter)
{
    static const int mappers[] = { SCMP_SYS(mmap), SCMP_SYS(mmap2) };
    for (size_t i = 0; i < COUNT_OF(mappers); i++) {
        allow_if(filter, mappers[i], 2, PROT_EXEC, 0);
        allow_if(filter, mappers[i], 2, PROT_WRITE, 0);
    }
    allow_if(filter, SCMP_SYS(mprotect), 2, PROT_EXEC, 0);
}

/* A thread, but no process; abort(), but no signal to another; reading its limits, but setting none. */
static void allow_itself(struct filter *filter)
{
    allow_if(filter, SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD);
    allow_if(filter, SCMP_SYS(setpriority), 1, UINT32_MAX, 0);
    allow_if(filter, SCMP_SYS(tgkill), 0, UINT32_MAX, (uint32_t)getpid());
    if (!filter->failure)
        filter->failure = seccomp_rule_add(filter->context, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 1,
                                           SCMP_A2(SCMP_CMP_EQ, 0, 0));
}

/* A barred call seems not to exist, so that a library falls back to an older one, as from clone3 to clone. */
bool confine_calls(struct confinement confinement, struct error *error)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return FAIL_ERRNO(error, "cannot give up new privileges");
    struct filter filter = { seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), -ENOMEM };
    if (filter.context)
        filter.failure = seccomp_attr_set(filter.context, SCMP_FLTATR_CTL_TSYNC, 1);

    allow_named(&filter, needed);
    allow_sockets(&filter, confinement.dials_unix_sockets);
    allow_controls(&filter);
    allow_memory(&filter);
    allow_itself(&filter);
    if (!filter.failure)
        filter.failure = seccomp_load(filter.context);
    seccomp_release(filter.context);
    errno = -filter.failure;
    return !filter.failure || FAIL_ERRNO(error, "seccomp cannot be applied");
}
