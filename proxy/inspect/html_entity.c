#include "keygate/inspect/html_entity.h"

#include "keygate/base/encoding.h"

#include <stdlib.h>

enum { ENTITY_MAX = sizeof "&DiacriticalGrave;" - 1, CODE_POINTS = 0x110000 };

/* In the order of strcmp(). */
static const struct named {
    const char *name, *text;
} named[] = {
    { "AMP", "&" },        { "DiacriticalGrave", "`" },
    { "GT", ">" },         { "Hat", "^" },
    { "LT", "<" },         { "NewLine", "\n" },
    { "QUOT", "\"" },      { "Tab", "\t" },
    { "UnderBar", "_" },   { "VerticalLine", "|" },
    { "amp", "&" },        { "apos", "'" },
    { "ast", "*" },        { "bsol", "\\" },
    { "colon", ":" },      { "comma", "," },
    { "commat", "@" },     { "copy", "\u00a9" },
    { "dollar", "$" },     { "equals", "=" },
    { "euro", "\u20ac" },  { "excl", "!" },
    { "fjlig", "fj" },     { "grave", "`" },
    { "gt", ">" },         { "hellip", "\u2026" },
    { "lbrace", "{" },     { "lbrack", "[" },
    { "lcub", "{" },       { "ldquo", "\u201c" },
    { "lowbar", "_" },     { "lpar", "(" },
    { "lsqb", "[" },       { "lsquo", "\u2018" },
    { "lt", "<" },         { "mdash", "\u2014" },
    { "midast", "*" },     { "nbsp", " " },
    { "ndash", "\u2013" }, { "num", "#" },
    { "percnt", "%" },     { "period", "." },
    { "plus", "+" },       { "pound", "\u00a3" },
    { "quest", "?" },      { "quot", "\"" },
    { "rbrace", "}" },     { "rbrack", "]" },
    { "rcub", "}" },       { "rdquo", "\u201d" },
    { "rpar", ")" },       { "rsqb", "]" },
    { "rsquo", "\u2019" }, { "semi", ";" },
    { "sol", "/" },        { "verbar", "|" },
    { "vert", "|" },
};

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, ((const struct named *)entry)->name);
}

/* 0 unless the digits are those of a character. */
static uint32_t number_of(struct slice digits)
{
    uint32_t base = slice_skip_nocase(&digits, SLICE("x")) ? 16 : 10, number = 0;
    for (size_t i = 0; i < digits.len && number < CODE_POINTS; i++) {
        int digit = hex_digit_value(digits.ptr[i]);
        if (digit < 0 || (uint32_t)digit >= base)
            return 0;
        number = number * base + (uint32_t)digit;
    }
    return number < CODE_POINTS && (number < 0xd800 || number > 0xdfff) ? number : 0;
}

static size_t spell(struct slice name, char out[4])
{
    if (slice_skip(&name, SLICE("#"))) {
        uint32_t c = number_of(name);
        return c ? utf8_spell(c, out) : 0;
    }
    char wanted[ENTITY_MAX];
    if (!slice_to_string(name, wanted, sizeof wanted))
        return 0;
    const struct named *found = bsearch(wanted, named, COUNT_OF(named), sizeof *named, compare_name);
    if (!found)
        return 0;
    struct slice text = slice_of(found->text);
    memcpy(out, text.ptr, text.len);
    return text.len;
}

size_t html_take_entity(struct slice *rest, char out[4])
{
    struct slice near = slice_head(*rest, ENTITY_MAX), name;
    if (!slice_skip(&near, SLICE("&")) || !slice_take_until(&near, ';', &name))
        return 0;
    size_t len = spell(name, out);
    if (len > 0)
        *rest = slice_from(*rest, name.len + 2);
    return len;
}
