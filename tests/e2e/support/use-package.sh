#!/usr/bin/env bash
# Installs a .deb for real, on overlays that end with this mount namespace, and uses it as its manual says.
# It runs under scripts/with-systemd.sh, and stops at the first step that fails.
#
#   use-package.sh PACKAGE FAKE_CLAUDE
set -euxo pipefail
for folder in usr var etc; do
    mkdir -p "/run/layers/$folder"/{upper,work}
    mount -t overlay -o "lowerdir=/$folder,upperdir=/run/layers/$folder/upper,workdir=/run/layers/$folder/work" none "/$folder"
done
export HOME=/run/manager PATH=/usr/bin:/bin:/usr/sbin:/sbin
# A container's dpkg may be set to leave manuals out.
dpkg --no-triggers --path-include='*' --install "$1"
dpkg --verify agent-worker

zcat /usr/share/man/man1/agent-worker-task-add.1.gz | groff -man -Tascii -P-cbou
# shellcheck source=/dev/null
source /usr/share/bash-completion/completions/agent-worker
COMP_WORDS=(agent-worker task rel) COMP_CWORD=2
"$(complete -p agent-worker | sed -E 's/.*-F (\S+).*/\1/')" agent-worker rel task
echo "completed: ${COMPREPLY[*]}"
systemd-analyze verify --man=no /usr/lib/systemd/system/agent-worker.service

install -D "$2" ~/.local/bin/claude
git init --quiet ~/code/api
cd ~/code/api
agent-worker init
cp /usr/share/agent-worker/jobs.example/* ~/.config/agent-worker/jobs/
agent-worker job list
systemctl --user daemon-reload
systemctl --user start agent-worker
agent-worker task add "From the package" --workplace api --ready
timeout 60 sh -c 'until agent-worker task list | grep review; do sleep 0.05; done'
agent-worker journal list
systemctl --user stop agent-worker

dpkg --no-triggers --purge agent-worker
echo "left behind: $(find /run/layers/{usr,etc}/upper -type f | wc -l)"
