#include "keygate/jail/init.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* The kernel's keyrings are the user's, in any namespace; and io_uring could open a socket unseen by this
 * filter. */
static const int absent_calls[] = { SCMP_SYS(add_key), SCMP_SYS(keyctl), SCMP_SYS(request_key),
                                    SCMP_SYS(io_uring_setup) };

/* These type into a terminal. The jail has its own, so this is a second line of defence. */
static const unsigned typing_requests[] = { TIOCSTI, TIOCLINUX };

/* Some families, such as vsock, lead out of the machine from any network namespace. */
static int limit_families(scmp_filter_ctx filter)
{
    int failure = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                                   SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));
    for (unsigned family = AF_INET + 1; family < AF_NETLINK && !failure; family++) {
        if (family != AF_INET6)
            failure = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                                       SCMP_A0(SCMP_CMP_EQ, family, 0));
    }
    return failure;
}

bool filter_install(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int failure =
        filter ? seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)) : -ENOMEM;
    for (size_t i = 0; i < COUNT_OF(absent_calls) && !failure; i++)
        failure = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), absent_calls[i], 0);
    for (size_t i = 0; i < COUNT_OF(typing_requests) && !failure; i++)
        failure = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1,
                                   SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, typing_requests[i]));
    if (!failure)
        failure = limit_families(filter);
    if (!failure)
        failure = seccomp_load(filter);
    seccomp_release(filter);
    errno = -failure;
    return !failure;
}
