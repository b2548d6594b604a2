#include "head_file.h"

#include <fcntl.h>
#include <unistd.h>

struct record {
    uint64_t seq;
    char mac[CHAIN_MAC_LEN];
    struct digest seal; /* of the rest */
};

static struct digest seal_of(const struct hmac_key *key, const struct record *record)
{
    return hmac_with(key, "head", (struct slice){ (const char *)record, offsetof(struct record, seal) });
}

void head_file_load(struct head_file *file, const struct hmac_key *key, struct checkpoint *head)
{
    struct record record;
    if (file->fd < 0 && file->path.text[0])
        file->fd = open(file->path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file->fd < 0 || pread(file->fd, &record, sizeof record, 0) != (ssize_t)sizeof record)
        return;
    struct digest seal = seal_of(key, &record);
    if (record.seq <= head->seq || !slice_equal(digest_slice(&seal), digest_slice(&record.seal)))
        return;
    *head = (struct checkpoint){ .seq = record.seq };
    memcpy(head->mac, record.mac, sizeof record.mac);
}

void head_file_save(const struct head_file *file, const struct hmac_key *key, const struct checkpoint *head)
{
    if (file->fd < 0)
        return;
    struct record record = { .seq = head->seq };
    memcpy(record.mac, head->mac, sizeof record.mac);
    record.seal = seal_of(key, &record);
    IGNORE_RESULT(pwrite(file->fd, &record, sizeof record, 0));
}

void head_file_close(struct head_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}
