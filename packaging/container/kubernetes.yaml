# A gateway between two Multus networks, `inside` and `outside`, which you define.
# This has never been run: see docs/availability.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ngfwd
data:
  ngfwd.toml: |
    [ports.lan]
    interface = "lan0"
    zone = "inside"
    addresses = "10.0.0.1/24"

    [ports.wan]
    interface = "wan0"
    zone = "outside"
    addresses = "203.0.113.2/24"

    [[routes]]
    to = "0.0.0.0/0"
    via = "203.0.113.1"

    [[nat]]
    name = "outbound"
    to = "outside"
    masquerade = true

    [[policy]]
    name = "outbound"
    from = "inside"
    to = "outside"
    action = "allow"

    [control]
    metrics = "0.0.0.0:9464"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ngfwd
spec:
  serviceName: ngfwd
  replicas: 1
  selector:
    matchLabels: { app: ngfwd }
  template:
    metadata:
      labels: { app: ngfwd }
      annotations:
        k8s.v1.cni.cncf.io/networks: inside@lan0, outside@wan0
    spec:
      automountServiceAccountToken: false
      # Time to save the sessions.
      terminationGracePeriodSeconds: 60
      containers:
        - name: ngfwd
          image: localhost/ngfwd
          imagePullPolicy: IfNotPresent
          ports:
            - { name: metrics, containerPort: 9464 }
          # Ten minutes, for a first start that compiles many rules.
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 2
          # Whole CPUs, and limits that equal requests, give the worker a core of its own.
          resources:
            limits: { cpu: 2, memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_RAW, IPC_LOCK, DAC_OVERRIDE]
          volumeMounts:
            - { name: config, mountPath: /etc/ngfwd, readOnly: true }
            - { name: state, mountPath: /var/lib/ngfwd }
            - { name: run, mountPath: /run/ngfwd }
      volumes:
        - { name: config, configMap: { name: ngfwd } }
        - { name: run, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
