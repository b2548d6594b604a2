#include "keygate/audit/verify.h"

#include "keygate/audit/reader.h"

#include <inttypes.h>

static void blame(struct verification *verification, const struct log_line *line)
{
    verification->file = file_path_join("", line->file);
    verification->line = line->number;
}

/* The chain jumps ahead to `found`. If a skipped line turns up later it was moved; if none does, removed. */
static enum log_read explain_gap(struct log_reader *reader, uint64_t found, struct verification *verification,
                                 struct error *error)
{
    uint64_t expected = verification->last_seq + 1;
    struct log_line line;
    struct chained chained;
    enum log_read read;
    while ((read = log_reader_next(reader, &line, error)) == LOG_LINE) {
        if (chain_parse(line.text, &chained) && chained.self.seq >= expected && chained.self.seq < found) {
            verification->result = LOG_MOVED;
            error_format(&verification->account,
                         "lines were moved: seq %" PRIu64 " stands here, before seq %" PRIu64
                         " at %s:%" PRIu64,
                         found, chained.self.seq, line.file, line.number);
            return read;
        }
    }
    verification->result = LOG_REMOVED;
    if (found - expected == 1)
        error_format(&verification->account, "the line with seq %" PRIu64 " was removed from here", expected);
    else
        error_format(&verification->account,
                     "the lines with seq %" PRIu64 " to %" PRIu64 " were removed from here", expected,
                     found - 1);
    return read;
}

static enum log_read check_lines(struct log_reader *reader, const struct digest *key,
                                 const struct checkpoint *checkpoint, struct verification *verification,
                                 struct error *error)
{
    struct checkpoint previous = { 0 };
    struct log_line line = { .file = verification->file.text };
    enum log_read read;
    while ((read = log_reader_next(reader, &line, error)) == LOG_LINE) {
        struct chained chained;
        bool authentic = chain_parse(line.text, &chained) && chain_is_authentic(key, line.text);
        /* Old rotated files may have been deleted, but then the log starts where a file did. */
        bool fits =
            authentic && (chain_follows(&chained, &previous) || (previous.seq == 0 && chained.opens_file));
        if (fits && (chained.self.seq != checkpoint->seq || strcmp(chained.self.mac, checkpoint->mac) == 0)) {
            previous = chained.self;
            verification->last_seq = previous.seq;
            if (verification->first_seq == 0)
                verification->first_seq = previous.seq;
            continue;
        }

        blame(verification, &line);
        if (authentic && !fits && chained.self.seq > previous.seq + 1)
            return explain_gap(reader, chained.self.seq, verification, error);
        verification->result = authentic && chained.self.seq <= previous.seq ? LOG_MOVED : LOG_EDITED;
        error_format(&verification->account, "%s",
                     verification->result == LOG_MOVED
                         ? "this line was moved or copied here from earlier in the log"
                     : authentic ? "the log was edited: this line is from another copy of it"
                                 : "this line was edited, or not written by this keygate");
        return read;
    }
    line.number++;
    if (line.file != verification->file.text)
        blame(verification, &line);
    return read;
}

bool log_verify(const char *path, const struct digest *key, const struct checkpoint *checkpoint,
                struct verification *verification, struct error *error)
{
    *verification =
        (struct verification){ .result = LOG_INTACT, .file = file_path_join("", path), .line = 1 };
    struct log_reader *reader = log_reader_open(path, error);
    bool ok = reader && check_lines(reader, key, checkpoint, verification, error) != LOG_FAILED;
    log_reader_close(reader);

    if (verification->result == LOG_INTACT && verification->last_seq < checkpoint->seq) {
        verification->result = LOG_TAIL_LOST;
        error_format(&verification->account,
                     "the tail was lost: the log ends at seq %" PRIu64 ", but seq %" PRIu64
                     " had been written",
                     verification->last_seq, checkpoint->seq);
    }
    return ok;
}
