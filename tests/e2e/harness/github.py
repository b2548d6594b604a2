"""As much of GitHub's GraphQL API as gh's everyday commands ask for."""

import json
import re

from .bodies import JSON

PULL_REQUEST = "https://github.com/acme/app/pull/1"
ISSUE = "https://github.com/acme/app/issues/2"
COMMENT = ISSUE + "#issuecomment-3"


def page(*nodes):
    return {"nodes": nodes, "edges": [{"node": node} for node in nodes], "totalCount": len(nodes),
            "issueCount": len(nodes), "pageInfo": {"hasNextPage": False}}


USER = {"__typename": "User", "id": "U_1", "login": "ann"}
LABEL = {"id": "LA_1", "name": "bug"}
CHECK = {"__typename": "StatusContext", "context": "build", "state": "SUCCESS"}
COMMIT = {"oid": "0a1b", "statusCheckRollup": {"contexts": page(CHECK)}}
TOPIC = {"state": "OPEN", "author": USER, "labels": page(LABEL), "comments": page(), "projectItems": page()}
PULL = {**TOPIC, "__typename": "PullRequest", "id": "PR_1", "number": 1, "url": PULL_REQUEST,
        "title": "Fix it", "headRefName": "agent/fix", "baseRefName": "main", "mergeStateStatus": "CLEAN",
        "headRepositoryOwner": {"login": "acme"}, "commits": page({"commit": COMMIT})}
PROBLEM = {**TOPIC, "__typename": "Issue", "id": "I_2", "number": 2, "url": ISSUE, "title": "It is broken"}
REPOSITORY = {"id": "R_1", "name": "app", "description": "The app", "owner": {"id": "O_1", "login": "acme"},
              "viewerPermission": "WRITE", "hasIssuesEnabled": True, "defaultBranchRef": {"name": "main"},
              "pullRequest": PULL, "pullRequests": page(PULL), "issue": PROBLEM,
              "issueOrPullRequest": PROBLEM, "issues": page(PROBLEM), "label": LABEL,
              "labels": page(LABEL),
              "parent": {"id": "R_upstream", "name": "app", "owner": {"login": "upstream"}}}
ROOT = {"repository": REPOSITORY, "viewer": USER, "user": USER, "node": PULL, "search": page(PULL),
        "createPullRequest": {"pullRequest": PULL}, "createIssue": {"issue": PROBLEM},
        "createRepository": {"repository": REPOSITORY},
        "addComment": {"commentEdge": {"node": {"url": COMMENT}}}}


def parse(tokens):
    """Takes selections up to the closing brace. Each is its key, its name and its own selections."""
    selections = []
    while (key := tokens.pop(0)) != "}":
        name = key
        if key == "...":
            name = tokens.pop(0)
            key, name = ("on", tokens.pop(0)) if name == "on" else (key, name)
        elif tokens[0] == ":":
            _, name = tokens.pop(0), tokens.pop(0)
        selections.append((key, name, parse(tokens) if tokens[0] == "{" and tokens.pop(0) else None))
    return selections


def select(value, selections, fragments):
    if isinstance(value, (list, tuple)):
        return [select(each, selections, fragments) for each in value]
    if value is None or selections is None:
        return value
    result = {}
    for key, name, inner in selections:
        if key == "..." or (key == "on" and value.get("__typename", name) == name):
            result.update(select(value, inner or fragments[name], fragments))
        elif key != "on" and name in value:
            result[key] = select(value[name], inner, fragments)
    return result


def answer_graphql(request):
    """Arguments are ignored, and what is not known is left out."""
    query = re.sub(r"\([^()]*\)", " ", json.loads(request.body)["query"])
    tokens, fragments = re.findall(r"\.\.\.|\w+|[{}:]", query), {}
    while tokens:
        heading = tokens[:tokens.index("{")]
        del tokens[:len(heading) + 1]
        fragments[heading[1] if heading[:1] == ["fragment"] else ""] = parse(tokens)
    request.reply(json.dumps({"data": select(ROOT, fragments[""], fragments)}), headers=JSON)
