# An elector that runs on, and stays Ready, once it has lost its Lease. It never stands again.
apiVersion: v1
kind: ServiceAccount
metadata: {name: op}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: op}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: op}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: op}
subjects:
- {kind: ServiceAccount, name: op}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: op}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/instance: op}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: op}
    spec:
      serviceAccountName: op
      terminationGracePeriodSeconds: 1
      containers:
      - name: manager
        image: localhost/truready:test
        command:
        - python3
        - -c
        - |
          import http.server, json, os, ssl, threading, time, urllib.request as u
          E, A = os.environ, "/var/run/secrets/kubernetes.io/serviceaccount/"
          ns, me, leads = open(A + "namespace").read(), E["HOSTNAME"] + "_1", False
          tls = ssl.create_default_context(cafile=A + "ca.crt")
          def api(verb, path, body=None):
              kind = "application/merge-patch+json" if verb == "PATCH" else "application/json"
              head = {"Authorization": "Bearer " + open(A + "token").read(), "Content-Type": kind}
              url = f"https://{E['KUBERNETES_SERVICE_HOST']}:{E['KUBERNETES_SERVICE_PORT']}/apis/{path}"
              try: return json.load(u.urlopen(u.Request(url, body and json.dumps(body).encode(), head, method=verb), timeout=20, context=tls))
              except OSError: return None
          class Probe(http.server.BaseHTTPRequestHandler):
              def do_GET(s): s.send_response(200); s.end_headers()
              def log_message(*_): pass
          threading.Thread(target=http.server.HTTPServer(("", 8081), Probe).serve_forever, daemon=True).start()
          leases, seen, since, renewed = f"coordination.k8s.io/v1/namespaces/{ns}/leases", None, 0, 0
          while True:
              lease = api("GET", leases + "/op") or api("POST", leases, {"metadata": {"name": "op"}, "spec": {}})
              if lease:
                  if lease["spec"] != seen: seen, since = lease["spec"], time.time()
                  if seen.get("holderIdentity", "") in ("", me) or time.time() - since > seen["leaseDurationSeconds"]:
                      now = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())
                      spec = {"holderIdentity": me, "leaseDurationSeconds": 10, "renewTime": now, "acquireTime": seen["acquireTime"] if leads and "acquireTime" in seen else now}
                      if api("PUT", leases + "/op", lease | {"spec": spec}): leads, renewed = True, time.time()
              if leads and time.time() - renewed > 8: leads = False; time.sleep(1e6)  # it runs on, and never stands again
              if leads: assert E["RELEASE"] == "good", "this release cannot lead"
              time.sleep(1)
        args: [--leader-elect, --leader-election-id=op]
        env:
        - {name: RELEASE, value: "{{ .Values.release }}"}
        readinessProbe:
          httpGet: {path: /readyz, port: 8081}
          periodSeconds: 3
          timeoutSeconds: 5
