apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: holdback
spec:
  replicas: 3
  serviceName: holdback-workers
  # Started alone, the first worker would restore every partition before the second could begin.
  podManagementPolicy: Parallel
  # Readiness does not wait for standbys, so give them time to catch up before the next worker restarts.
  # Older releases of Kubernetes ignore this under Parallel. The volumes keep such a catch-up short.
  minReadySeconds: 60
  selector:
    matchLabels:
      app.kubernetes.io/name: holdback
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdback
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: holdback
      containers:
        - name: worker
          image: holdback
          args: [serve, --host, 0.0.0.0, --advertise-url, "http://$(POD_NAME).holdback-workers:8470"]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: HOLDBACK_CONFIG
              value: /etc/holdback/holdback.toml
          envFrom:
            - secretRef:
                name: holdback
          ports:
            - {name: http, containerPort: 8470}
          # /healthz passes for as long as a restore advances, so only readiness waits for one.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          # A task that fails at one event needs an operator. Its worker's other tasks should go on meanwhile.
          livenessProbe:
            httpGet: {path: "/healthz?ignore_blocked=true", port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          # A worker is unready for a moment when it gains a task, which should not empty the Service.
          readinessProbe:
            httpGet: {path: "/readyz?ignore_blocked=true", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 4
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/holdback}
            - {name: config, mountPath: /etc/holdback, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: holdback
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
