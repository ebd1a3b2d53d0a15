# One instance runs the web process and a worker. See docs/hosting.md.
services:
  - type: web
    name: stopline
    runtime: docker
    # A free instance sleeps, and its timers and callbacks with it.
    plan: starter
    healthCheckPath: /healthz
    maxShutdownDelaySeconds: 45
    envVars:
      - key: STOPLINE_SECRET
        generateValue: true
      - key: STOPLINE_API_KEY
        generateValue: true
      - key: STOPLINE_PUBLIC_URL
        fromService: {type: web, name: stopline, envVarKey: RENDER_EXTERNAL_URL}
      - key: REDIS_URL
        fromService: {type: keyvalue, name: stopline-store, property: connectionString}
      - key: STOPLINE_HISTORY_URL
        fromDatabase: {name: stopline-history, property: connectionString}

  - type: keyvalue
    name: stopline-store
    # The free plan keeps nothing on disk.
    plan: starter
    maxmemoryPolicy: noeviction
    ipAllowList: []

# The history, for search and reports.
databases:
  - name: stopline-history
    # A free database expires.
    plan: basic-256mb
    diskSizeGB: 5
    ipAllowList: []
