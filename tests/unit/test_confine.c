/* Each test confines a child, which tries things and exits with the line of the first that went wrong. */
#include "support.h"

#include "keygate/os/confine.h"
#include "keygate/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : _exit(__LINE__))
#define BARRED(call) EXPECT((long)(call) == -1 && errno == ENOSYS)
#define DENIED(call) EXPECT((call) == -1 && errno == EACCES)

static struct error error;

static void in_child(void (*attempt)(const char *folder), const char *folder)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        attempt(folder);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0);
}

static void *do_nothing(void *context)
{
    return context;
}

static void try_as_server(const char *folder)
{
    (void)folder;
    pid_t parent = getppid();
    EXPECT(confine_calls((struct confinement){ 0 }, &error));
    BARRED(execl("/bin/false", "false", NULL));
    BARRED(kill(parent, 0));
    BARRED(syscall(SYS_tgkill, parent, parent, 0));
    BARRED(syscall(SYS_process_vm_readv, getpid(), NULL, 0, NULL, 0, 0));
    BARRED(syscall(SYS_io_uring_setup, 0, NULL));
    BARRED(unshare(CLONE_NEWUSER));
    BARRED(ioctl(0, TIOCSTI, "x"));
    BARRED(fcntl(2, F_SETOWN, parent));
    BARRED(socket(AF_UNIX, SOCK_STREAM, 0));
    BARRED(socket(AF_UNIX, SOCK_SEQPACKET, 0));
    BARRED(socketpair(AF_UNIX, SOCK_STREAM, 0, (int[2]){ 0 }));
    BARRED(socket(AF_PACKET, SOCK_RAW, 0));
    BARRED(mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

    void *page = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    EXPECT(page != MAP_FAILED);
    BARRED(mprotect(page, 4096, PROT_EXEC));
    EXPECT(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0) >= 0);
    EXPECT(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) >= 0);
    EXPECT(thread_start(&thread, do_nothing, NULL) && pthread_join(thread, NULL) == 0);
}

static void try_as_node(const char *folder)
{
    (void)folder;
    EXPECT(confine_calls((struct confinement){ .dials_unix_sockets = true }, &error));
    EXPECT(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) >= 0);
    BARRED(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)); /* which could order a restart */
}

TEST(a_server_can_run_nothing_and_reach_no_other_process)
{
    if (prctl(PR_GET_SECCOMP) < 0) /* as under qemu */
        skip();
    in_child(try_as_server, NULL);
    in_child(try_as_node, NULL);
}

static void try_writing(const char *folder)
{
    EXPECT(chdir(folder) == 0 && mkdir("home", 0700) == 0 && creat("log", 0600) >= 0 &&
           creat("other", 0600) >= 0);
    EXPECT(confine_writing((const char *[]){ "home", "log", "absent" }, 3, &error));
    EXPECT(creat("home/draft", 0600) >= 0 && rename("home/draft", "home/file") == 0 &&
           unlink("home/file") == 0);
    EXPECT(open("log", O_WRONLY) >= 0 && open("other", O_RDONLY) >= 0);
    DENIED(open("other", O_WRONLY));
    DENIED(creat("new", 0600));
    DENIED(unlink("log"));
    DENIED(symlink("../other", "home/link"));
    DENIED(execl("/bin/false", "false", NULL));
}

TEST(only_what_is_named_can_be_written)
{
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 1)
        skip();
    in_child(try_writing, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_can_run_nothing_and_reach_no_other_process),
        TEST_IN_FOLDER(only_what_is_named_can_be_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
