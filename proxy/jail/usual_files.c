#include "keygate/jail/usual_files.h"
#include "keygate/jail/path.h"

/* Each name has at most one `*`, at its start or its end. They are tried on every file of a project. */

static const struct {
    const char *folder, *name;
    enum key_file kind;
} key_files[] = {
    { NULL, ".env*", KEY_FILE_SETTINGS },
    { NULL, "*.env", KEY_FILE_SETTINGS },
    { NULL, ".dev.vars", KEY_FILE_SETTINGS },
    { NULL, ".npmrc", KEY_FILE_SETTINGS },
    { NULL, ".yarnrc*", KEY_FILE_SETTINGS },
    { NULL, ".pypirc", KEY_FILE_SETTINGS },
    { NULL, ".netrc", KEY_FILE_SETTINGS },
    { NULL, "pip.conf", KEY_FILE_SETTINGS },
    { NULL, ".mcp.json", KEY_FILE_SETTINGS },
    { NULL, ".claude.json", KEY_FILE_SETTINGS },
    { NULL, "opencode.json*", KEY_FILE_SETTINGS },
    { ".claude", "settings.*", KEY_FILE_SETTINGS },
    { ".gemini", "settings.json", KEY_FILE_SETTINGS },
    { ".codex", "config.toml", KEY_FILE_SETTINGS },
    { ".cursor", "mcp.json", KEY_FILE_SETTINGS },
    { ".vscode", "mcp.json", KEY_FILE_SETTINGS },
    { ".aws", "config", KEY_FILE_SETTINGS },
    { NULL, ".gitconfig", KEY_FILE_GIT },
    { "git", "config", KEY_FILE_GIT },
    { NULL, ".git-credentials", KEY_FILE_LOGIN },
    { "git", "credentials", KEY_FILE_LOGIN },
    { NULL, ".credentials.json", KEY_FILE_LOGIN },
    { ".codex", "auth.json", KEY_FILE_LOGIN },
    { "opencode", "auth.json", KEY_FILE_LOGIN },
    { NULL, "oauth_creds.json", KEY_FILE_LOGIN },
    { ".aws", "credentials", KEY_FILE_LOGIN },
    { NULL, "application_default_credentials.json", KEY_FILE_LOGIN },
    { "gcloud", "*.db", KEY_FILE_LOGIN },
    { ".azure", "msal_token_cache*", KEY_FILE_LOGIN },
    { ".kube", "config", KEY_FILE_LOGIN },
    { ".docker", "config.json", KEY_FILE_LOGIN },
    { "gh", "hosts.yml", KEY_FILE_LOGIN },
    { ".cargo", "credentials*", KEY_FILE_LOGIN },
    { NULL, "credentials.tfrc.json", KEY_FILE_LOGIN },
    { NULL, ".vault-token", KEY_FILE_LOGIN },
    { NULL, ".pgpass", KEY_FILE_LOGIN },
    { ".ssh", "id_*", KEY_FILE_LOGIN },
};

static const char *const examples[] = { "*.example", "*.sample", "*.template", "*.dist", "*.pub", NULL };
static const char *const package_folders[] = { "node_modules", "site-packages", NULL };

static const char *const running_folders[] = { ".husky",     ".githooks",     ".github", ".circleci",
                                               ".buildkite", ".vscode",       ".idea",   ".zed",
                                               ".cursor",    ".devcontainer", ".claude", ".codex",
                                               ".gemini",    ".opencode",     ".agents", ".cargo",
                                               NULL };

static const char *const running_files[] = {
    "Makefile",         "makefile",
    "GNUmakefile",      "*.mk",
    "CMakeLists.txt",   "*.cmake",
    "meson.build",      "configure*",
    "justfile",         "Justfile",
    "Taskfile.y*",      "*.sh",
    "package.json",     ".npmrc",
    ".yarnrc*",         ".pnpmfile.cjs",
    "*.config.js",      "*.config.mjs",
    "*.config.cjs",     "*.config.ts",
    "setup.py",         "pyproject.toml",
    "conftest.py",      "tox.ini",
    "noxfile.py",       "build.rs",
    "Cargo.toml",       "pom.xml",
    "*.gradle",         "*.gradle.kts",
    "gradlew",          "mvnw",
    "Gemfile",          "Rakefile",
    "Dockerfile*",      "*compose.yml",
    "*compose.yaml",    "flake.nix",
    "shell.nix",        ".envrc",
    "*mise.toml",       ".gitlab-ci.yml",
    "Jenkinsfile",      "*lefthook.yml",
    ".pre-commit-*",    ".gitmodules",
    ".gitattributes",   ".lfsconfig",
    ".mcp.json",        "opencode.json*",
    "CLAUDE.md",        "AGENTS.md",
    "GEMINI.md",        ".exrc",
    ".nvim.lua",        ".dir-locals.el",
    "*.code-workspace", NULL,
};

static bool matches(const char *pattern, struct slice name)
{
    if (pattern[0] == '*')
        return slice_ends_with(name, slice_of(pattern + 1));
    if (name.len == 0 || pattern[0] != name.ptr[0])
        return false;
    struct slice whole = slice_of(pattern);
    return slice_ends_with(whole, SLICE("*")) ? slice_starts_with(name, slice_head(whole, whole.len - 1))
                                              : slice_equal(name, whole);
}

static bool is_listed(const char *const patterns[], struct slice name)
{
    while (*patterns && !matches(*patterns, name))
        patterns++;
    return *patterns != NULL;
}

enum key_file usual_key_file(const char *folder, const char *name, bool *by_folder)
{
    struct slice own = slice_of(name);
    for (size_t i = 0; i < COUNT_OF(key_files); i++) {
        *by_folder = key_files[i].folder != NULL;
        if (matches(key_files[i].name, own) &&
            (!*by_folder || strcmp(key_files[i].folder, path_name(folder)) == 0))
            return is_listed(examples, own) ? KEY_FILE_EXAMPLE : key_files[i].kind;
    }
    return KEY_FILE_NO;
}

enum folder_use usual_folder_use(const char *path)
{
    enum folder_use use = FOLDER_PLAIN;
    for (struct slice rest = slice_of(path); rest.len > 0;) {
        struct slice part = slice_next(&rest, '/');
        if (is_listed(package_folders, part))
            return FOLDER_OF_PACKAGES;
        if (is_listed(running_folders, part))
            use = FOLDER_RUNS_LATER;
        else if (slice_equal(part, SLICE("worktrees"))) /* as in .claude, where they are whole checkouts */
            use = FOLDER_PLAIN;
    }
    return use;
}

bool usual_file_runs_later(const char *name)
{
    return is_listed(running_files, slice_of(name));
}
