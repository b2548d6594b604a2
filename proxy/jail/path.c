#include "keygate/jail/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>

bool path_is_within(const char *path, const char *folder)
{
    struct slice rest = slice_of(path);
    return strcmp(folder, "/") == 0 ||
           (slice_skip(&rest, slice_of(folder)) && (rest.len == 0 || rest.ptr[0] == '/'));
}

bool path_resolve(const char *path, struct file_path *real)
{
    return realpath(path, real->text) != NULL;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_move_aside(const char *path, const char *label)
{
    struct file_path aside;
    unsigned long long chance;
    return getrandom(&chance, sizeof chance, 0) == sizeof chance &&
           snprintf(aside.text, sizeof aside.text, "%s.%s-%016llx", path, label, chance) <
               (int)sizeof aside.text &&
           rename(path, aside.text) == 0;
}

DIR *path_list(const char *folder)
{
    return opendir(file_path_join(folder, ".").text);
}

const char *path_below(const char *path, const char *folder)
{
    const char *rest = path + strlen(folder);
    rest += strspn(rest, "/");
    return rest[0] ? rest : ".";
}

mode_t path_type(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

/* Without the device, whose number may change at a restart. */
struct path_identity path_identify(int folder, const char *path)
{
    struct path_identity identity = { "" };
    struct statx status = { 0 };
    if (statx(folder, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) == 0)
        snprintf(identity.text, sizeof identity.text, "%llu %lld.%u", status.stx_ino, status.stx_btime.tv_sec,
                 status.stx_btime.tv_nsec);
    return identity;
}
