# Prometheus rules. Give each cluster a scrape job of its own, whose name begins with skein.
groups:
  - name: skein
    rules:
      - alert: SkeinMemberDown
        expr: up{job=~"skein.*"} == 0
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer" }
      - alert: SkeinNoLeader
        expr: max by (job) (skein_leader) == 0 or max by (job) (up{job=~"skein.*"}) == 0
        for: 15s
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.job }} has no leader, and takes no messages" }
      - alert: SkeinSnapshotsDiverged
        expr: skein_diverged_position_bytes > 0
        labels: { severity: critical }
        annotations: { summary: "the members of {{ $labels.job }} took different snapshots at one log position" }
      - alert: SkeinMemberNotReady
        expr: skein_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is in an election, or recovering" }
      - alert: SkeinMemberBehind
        # Members are scraped at different moments, so compare with where the cluster was a minute ago.
        expr: skein_commit_position_bytes < on (job) group_left () max by (job) (skein_commit_position_bytes offset 1m)
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is more than a minute behind" }
      - alert: SkeinFrequentElections
        expr: increase(skein_elections_total[15m]) > 10
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} keeps entering elections" }
      - alert: SkeinErrors
        expr: rate(skein_errors_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} keeps logging errors in its {{ $labels.part }}" }
