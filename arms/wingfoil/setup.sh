#!/bin/sh
# WingFoil's quick start, an approver, and each of the scenario's rules as a developer's directive.
# WingFoil acts on what is committed, and each of its commands makes a commit of its own.
set -eu

[ -d .wingfoil ] || wingfoil init --template Kanban
wingfoil dna add team.members --value "$(git config user.name)" \
  --entry-email "$(git config user.email)" --entry-roles approver,developer

number=0
find /opt/rules -type f | LC_ALL=C sort | while IFS= read -r rule; do
  number=$((number + 1))
  # With a plain name, a rule such as testing.md would hide WingFoil's directive of that name.
  id=$(printf 'project-rule-%03d' "$number")
  file=.wingfoil/directives/custom/$id.md
  {
    printf '%s\n' --- "id: $id" "name: $id" 'type: directive' 'kind: custom' \
      "title: Project rule $number" --- ''
    cat "$rule"
  } >"$file"
  git add --force "$file"
  git commit --quiet --message "Add $id"
  wingfoil directive assign --directive "$id" --role developer </dev/null
done
