"""The manual's policies, with what its fragments need to stand alone."""

from .manual import APPROVALS, CHECKOUT, JAIL, PAGES, RULES, sections

STARTER = (CHECKOUT / "conf/keygate.ini").read_text()


def policy_in(page, heading=None):
    return PAGES[page].block("ini", heading)


def first_policy():
    """Reads a CRM's deals, and denies their export. The profile comes last."""
    return policy_in(RULES, "your-first-rule")


def narrowed():
    """The guide's new.ini."""
    credential = sections(policy_in(RULES, "watch"))["credential crm"]
    return f"[credential crm]\n{credential}" + policy_in(RULES, "narrow")


def mended():
    """With the rule that the guide adds last. The profile comes last in new.ini."""
    return narrowed() + "rules = no-export\n[rule no-export]\n" + sections(first_policy())["rule no-export"]


# The sections that a fragment refers to and leaves out.
CONTEXT = {
    (RULES, "narrow"): "[credential crm]\nhost = crm.example.com\n",
    (RULES, "test"): mended(),
    (APPROVALS, "rehearsing-a-run"): "[service github]\n[service slack]\n",
    (APPROVALS, "replaying"): "[credential api]\nhost = api.example.com\n",
    (JAIL, "adding-paths"): "[service anthropic]\n",
}
