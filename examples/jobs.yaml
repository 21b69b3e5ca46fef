# secondhand job apply -f examples/jobs.yaml

# Keys that start with x- are ignored, so they can hold shared settings.
x-patient: &patient
  timeout: 2m
  retries: 5
  backoff: 30s

jobs:
  - name: ping
    schedule: "*/5 * * * * ?"
    http:
      url: http://127.0.0.1:9000/ping

  - name: morning-report
    <<: *patient
    description: Builds the sales report on weekdays.
    schedule: "30 8 * * MON-FRI"
    zone: Europe/Zurich
    http:
      url: http://127.0.0.1:9000/reports
      headers:
        Content-Type: application/json
      body: '{"report": "sales", "city": "Zürich"}'

  - name: close-month
    <<: *patient
    schedule: "0 0 23 L * ?"
    zone: Asia/Shanghai
    catch_up: all
    overlap: queue
    http:
      url: http://127.0.0.1:9000/close

  - name: refresh-cache
    paused: true
    schedule: rate(10 minutes)
    jitter: 1m
    start_at: 2026-01-01T00:00:00Z
    http:
      method: PUT
      url: http://127.0.0.1:9000/cache

  # With no schedule, a job runs only on request: secondhand job run reindex
  - name: reindex
    http:
      url: http://127.0.0.1:9000/reindex
