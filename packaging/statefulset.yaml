# Three members, from an image that the Dockerfile beside this builds. Needs Kubernetes 1.28 or later.
# See docs/operations.md.
apiVersion: v1
kind: Service
metadata:
  name: skein
spec:
  clusterIP: None
  # A member becomes ready by reaching the others, so their names must exist before that.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: skein
  ports:
    - { name: ingress, port: 20000, protocol: UDP }
    - { name: http, port: 9400 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: skein
spec:
  serviceName: skein
  # The member list below is the cluster's size. Scaling does not change it.
  replicas: 3
  # A new cluster needs all its members once, and none is ready alone. Updates still go one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: skein
  template:
    metadata:
      labels:
        app.kubernetes.io/name: skein
    spec:
      automountServiceAccountToken: false
      # The Service's own variables would begin with SKEIN_, like settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: skein
      containers:
        - name: member
          image: counter:1
          env:
            - name: AERON_CLUSTER_MEMBER_ID
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - { name: A, value: skein-0.skein.$(NAMESPACE).svc.cluster.local }
            - { name: B, value: skein-1.skein.$(NAMESPACE).svc.cluster.local }
            - { name: C, value: skein-2.skein.$(NAMESPACE).svc.cluster.local }
            - name: AERON_CLUSTER_MEMBERS
              value: >-
                0,$(A):20000,$(A):20001,$(A):20002,$(A):20003,$(A):20004|
                1,$(B):20000,$(B):20001,$(B):20002,$(B):20003,$(B):20004|
                2,$(C):20000,$(C):20001,$(C):20002,$(C):20003,$(C):20004
            - { name: SKEIN_HTTP_ADDRESS, value: ":9400" }
            # These keep the log under 4 GiB. Remove them to keep all of it, for as long as the volume lasts.
            - { name: SKEIN_SNAPSHOT_EVERY, value: "1gb,1h" }
            - { name: SKEIN_RETAIN_SNAPSHOTS, value: "2" }
            # Only the NetworkPolicy below then keeps strangers out. Remove this if the service has an authenticator.
            - { name: SKEIN_ANONYMOUS_CLIENTS, value: "true" }
          ports:
            - { name: ingress, containerPort: 20000, protocol: UDP }
            - { name: http, containerPort: 9400 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - name: shm
          emptyDir: { medium: Memory, sizeLimit: 1Gi }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skein
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: skein
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skein
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: skein
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: skein
    - from:
        - podSelector:
            matchLabels:
              skein-client: "true"
      ports:
        - { port: 20000, protocol: UDP }
    - ports:
        - { port: http }
