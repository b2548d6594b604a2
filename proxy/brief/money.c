/* Amounts, which payment APIs count in a currency's smallest unit. */
#include "builder.h"

#include "keygate/inspect/text.h"

#include <inttypes.h>

/* By ISO 4217; -1 where providers count otherwise, or the code is none. */
static int decimals_of(struct slice currency)
{
    static const char *const none[] = { "bif", "clp", "djf", "gnf", "jpy", "kmf", "krw", "pyg",
                                        "rwf", "vnd", "vuv", "xaf", "xof", "xpf", NULL };
    static const char *const three[] = { "bhd", "jod", "kwd", "omr", "tnd", NULL };
    static const char *const disputed[] = { "isk", "mga", "ugx", "iqd", "lyd", NULL };
    if (currency.len != 3 || !slice_all(currency, ascii_is_letter) || text_is_among(currency, disputed))
        return -1;
    return text_is_among(currency, none) ? 0 : text_is_among(currency, three) ? 3 : 2;
}

bool money_write(struct slice amount, struct slice currency, struct buffer *out)
{
    const char *sign = slice_skip(&amount, SLICE("-")) ? "-" : "";
    uint64_t units;
    if (!slice_to_number(amount, UINT64_MAX, &units) || currency.len > 3 ||
        !slice_all(currency, ascii_is_letter))
        return false;
    int decimals = decimals_of(currency);
    uint64_t scale = decimals == 3 ? 1000 : decimals == 2 ? 100 : 1;
    buffer_printf(out, "%s%" PRIu64, sign, units / scale);
    if (decimals > 0)
        buffer_printf(out, ".%0*" PRIu64, decimals, units % scale);
    buffer_add_text(out, decimals < 0 ? " in the smallest unit of " : " ");
    buffer_add_text(out, currency.len == 0 ? "its currency" : "");
    for (size_t i = 0; i < currency.len; i++)
        buffer_add_byte(out, ascii_upper(currency.ptr[i]));
    return true;
}
