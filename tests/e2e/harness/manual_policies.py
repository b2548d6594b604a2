"""The manual's policies, with what its fragments need to stand alone."""

from .manual import CHECKOUT, PAGES, sections

STARTER = (CHECKOUT / "conf/keygate.ini").read_text()


def policy_in(page, heading=None):
    return PAGES[page].block("ini", heading)


def narrowed():
    """The guide's new.ini."""
    credential = sections(policy_in("docs/allowlists.md", "1-watch"))["credential crm"]
    return f"[credential crm]\n{credential}" + policy_in("docs/allowlists.md", "2-narrow")


def mended():
    """With the guide's last rule. The profile comes last in new.ini."""
    return narrowed() + "rules = no-export\n" + policy_in("docs/allowlists.md", "mending-it")


# The sections that a fragment refers to and leaves out.
CONTEXT = {
    ("docs/allowlists.md", "2-narrow"): "[credential crm]\nhost = crm.example.com\n",
    ("docs/allowlists.md", "4-test-in-ci"): mended(),
    ("docs/rehearsal.md", "a-run-without-consequences"): "[service github]\n[service slack]\n",
    ("docs/rehearsal.md", "replaying"): "[credential api]\nhost = api.example.com\n",
    ("docs/run.md", "a-profile-for-each-folder"): "[service anthropic]\n",
    ("docs/run.md", "adding-paths"): "[service anthropic]\n",
}
