/* What the files that compile a policy's sections share. */
#pragma once

#include "policy/named.h"
#include "policy/policy_loader.h"

#include "keygate/keys/type_definition.h"
#include "keygate/policy/policy.h"

struct section_kind {
    const char *name;
    const char *heading;     /* how the reference shows its first line, as in "[rule NAME]" */
    const char *description; /* what the reference says before the keys; an empty line parts paragraphs */
    bool includable;
    const struct key *keys;            /* ends with a zeroed key */
    const struct kind_keys *kind_keys; /* further keys, or NULL */
    /* For sections whose keys are not known in advance. */
    void (*read_entry)(struct loader *loader, const struct ini_entry *entry);
    /* Returns the object, with its defaults, that the keys fill in. */
    void *(*begin)(struct loader *loader, const char *name);
    /* Checks and defaults that need the whole section. */
    void (*end)(struct loader *loader, void *object);
};

extern const struct section_kind proxy_section, hosts_section, price_section, secret_section,
    credential_section, rule_section, profile_section, issuer_section, identity_section, test_section;

/* The sections of a policy, in the order in which they are compiled. Ends with NULL. */
extern const struct section_kind *const policy_sections[];

/* The sections of an agent's file and of a preset's file. Those are read by their keys alone. */
extern const struct section_kind agent_section, agent_file_section, preset_section, parameter_section;

/* Gives [proxy] the defaults that depend on what it has set. */
void settings_complete(struct loader *loader, struct settings *settings);

struct preset loader_read_preset(struct loader *loader, const struct ini_sections *sections);
/* Reads `preset = file:NAME` into `sections`, and makes it one of the policy's files. NULL after an error. */
MUST_USE const struct preset_file *loader_read_preset_file(struct loader *loader, struct slice name,
                                                           struct ini_sections *sections);
/* Returns the service, and appends the sections that it stands for to `made`. */
void *expand_service(struct loader *loader, const struct ini_section *written, struct ini_sections *made);

/* The object of that name. Otherwise reports that there is no such `kind`, and returns NULL. */
void *loader_find(struct loader *loader, const struct table *table, const char *kind, struct slice name);

/* Reads one of the decisions given into an enum decision. */
#define READ_DECISION(loader, value, field, ...) \
    read_decision(loader, value, field, (const enum decision[]){ __VA_ARGS__, DECISIONS })
void read_decision(struct loader *loader, struct slice value, void *field, const enum decision choices[]);

/* profile_rules.c. The first reads an item of `rules` into the struct profile. */
value_reader read_listed_rule;
/* Adds the rules of another profile from `first` on, but for those that this one has listed. */
void profile_take_rules(struct loader *loader, struct profile *profile, const struct profile *other,
                        size_t first);
/* After every rule, and before any profile. */
void compile_enforced_rules(struct loader *loader);

/* Makes the file one of the policy's, so that an edit of it is noticed. */
void loader_note_file(struct loader *loader, const char *path, struct slice text);

/* includes.c */
value_reader read_include;
bool loader_is_included(struct loader *loader, const char *file);
/* Reports a credential that the file being read may not use. */
void check_included_credential(struct loader *loader, const struct credential *credential);
/* Reports a rule that captures, if `with` or `enforce` binds the file being read. */
void check_included_capture(struct loader *loader);
/* After every credential. */
void check_includes(struct loader *loader);
/* Appends the file that a value names, and returns its path. Otherwise reports why not, and returns NULL. */
const char *loader_read_named_file(struct loader *loader, struct slice value, struct buffer *content);

/* Reads an item of a rule's `host`, which may be file:PATH, into the struct rule. */
value_reader read_rule_host_or_file;

void check_tunnel_rule(struct loader *loader, const struct rule *tunnel);
/* After every rule, since one that captures makes a credential. */
void check_tunnels_against_credentials(struct loader *loader);
void check_tunnels_in_profile(struct loader *loader, const struct profile *profile);

value_reader read_budget;     /* struct budgets */
value_reader read_price_file; /* as read_path, and lists the prices */
value_reader read_path;       /* const char *; it is made absolute, and noted among the policy's files */
value_reader read_paths;      /* struct strings, of the same */
value_reader read_effect;     /* enum effect */
void read_address(struct loader *loader, struct slice value, uint16_t default_port, struct endpoints *list);

/* Reports a name that cannot be a variable's, or that keygate sets itself. `key` is where it was written. */
MUST_USE bool loader_check_variable(struct loader *loader, const char *name, const char *key);

/* check_variables.c. The first is the loader's `admits`: it reports a variable that cannot be there. */
MUST_USE bool loader_admits_variables(struct loader *loader, const struct ini_section *section,
                                      const char *key, struct slice value);
void loader_mention(struct loader *loader, struct slice text, const char *key, bool is_in_brief);
void check_mentions(struct loader *loader);

/* section_secret.c */
value_reader read_secret_action; /* enum secret_action */
void add_built_in_secrets(struct loader *loader);

/* section_identity.c */
value_reader read_claim_test; /* struct claim_tests */
/* Whether the test could tell one bearer of an issuer's tokens from another. */
bool claim_test_narrows(const struct claim_test *test);

/* section_credential.c */
value_reader read_bound_host; /* struct host_patterns */

/* credential_source.c */
value_reader read_source; /* struct sourcing */
value_reader read_type;   /* enum credential_type */
/* Whether the key says where a credential's secret comes from or what its type does with it. */
bool key_is_about_source(struct slice name);
/* Checks the source and the type, once all of the credential's lines are read. */
void finish_fetch(struct loader *loader, struct credential *credential);

/* capture_key.c */
value_reader read_captured_field, read_claim; /* struct strings */
void finish_capture(struct loader *loader, struct rule *rule);
/* Adds the rule's credential to the policy, if it has one. A preset's waits until a profile lists the rule.
 */
void register_capture(struct loader *loader, const struct rule *rule);

/* mock_keys.c. The readers take a struct mock. */
value_reader read_mock_status, read_mock_body, read_mock_har;
void check_mock(struct loader *loader, const struct rule *rule);

/* brief_keys.c */
value_reader read_brief_source; /* struct strings */
value_reader read_impact;       /* const char * */
void report_unknown_blank(struct loader *loader, struct slice inside);

/* methods_and_paths.c */
value_reader read_method;       /* struct strings */
value_reader read_path_pattern; /* struct rule */

/* mask_rule.c. Checks that `mask` and `action = mask` go together, with no key that would narrow them. */
void finish_mask(struct loader *loader, struct rule *rule);
