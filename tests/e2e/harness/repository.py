"""A laptop whose project is a repository, and a trap that shows whether something ran outside the jail."""

AUTHOR = 'Ada "Al" Byron <ada@api.test>'
REMOTE = "https://api.test/project.git"


def open_repository(laptop, *policy):
    laptop.open(*policy)
    laptop.outside(f"""
        git config --global user.name 'Ada "Al" Byron'
        git config --global user.email ada@api.test
        git config --global decoy.token private
        git init --quiet --initial-branch main
        git remote add origin {REMOTE}
        echo one > file; git add file; git commit --quiet -m Start
    """)
    return Repository(laptop)


class Repository:
    def __init__(self, laptop):
        self.laptop, self.outside, self.mark = laptop, laptop.outside, laptop.folder / "ran"
        self.trap = f"touch {self.mark}; false"

    def inside(self, script, *flags, **options):
        """Runs a script that must succeed, with $TRAP set. `never COMMAND` fails it if that succeeds."""
        script = 'never() { if "$@"; then exit 99; fi; }\n' + script
        return self.laptop.run(*flags, "--env", f"TRAP={self.trap}", "--", "sh", "-ec", script, **options)

    def subjects(self, revision="HEAD"):
        return self.outside(f"git log --format=%s {revision} --").splitlines()

    def use_git_in(self, folder):
        """Does what a user or a prompt would, and says whether the trap went off."""
        self.outside(f"""
            cd {folder}
            for each in status 'add --all' 'commit --allow-empty -m Mine' 'rebase --continue' 'checkout -- .'
            do git $each || true; done
        """)
        return self.mark.exists()
