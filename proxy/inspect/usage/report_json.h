#pragma once

#include "keygate/inspect/usage_report.h"

/* Notes in `report` what the next piece of text says. */
void usage_json_pass(struct usage_json *json, const struct usage_formats *formats, struct slice bytes,
                     struct usage_report *report);
void usage_report_note(struct usage_report *report, const struct usage_field *field, uint64_t count);
