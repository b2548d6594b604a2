/* Filling a service's parameters into the sections of its preset. */
#pragma once

#include "loader.h"

struct argument {
    const char *name;
    struct strings values;
    unsigned line; /* where the user gave it, or 0 */
};

struct arguments {
    struct argument *items;
    size_t count;
};

/* Whether all of the section's `when` lines hold. */
bool template_applies(struct loader *loader, const struct ini_section *template,
                      const struct arguments *arguments);
/*
 * The section without its `when` lines, and with each word that has a {parameter} repeated for each value. If
 * `blame` is set, faults in it will be reported there, or at the line of the parameter.
 */
struct ini_section template_fill(struct loader *loader, const struct ini_section *template,
                                 const struct arguments *arguments, const struct location *blame);

/* The preset's sections, followed by those of the files that it includes. */
struct ini_sections template_with_includes(struct loader *loader, const struct ini_sections *templates,
                                           const struct preset *preset);
/* The template with the lines that each `use = NAME` stands for. */
struct ini_section template_with_shared_lines(struct loader *loader, const struct ini_sections *templates,
                                              const struct ini_section *template,
                                              const struct arguments *arguments);
/* A copy of the rule for each item of the lists that it names as {each:NAME}. Just one if it names none. */
struct ini_sections template_repeat(struct loader *loader, const struct ini_sections *templates,
                                    const struct ini_section *rule);
