apiVersion: flyte.lyft.com/v1alpha1
kind: FlyteWorkflow
metadata:
  name: canary
executionId: {project: truready, domain: canary, name: "{canary}"}
inputs: {}
securityContext: {run_as: {}}
spec:
  id: canary
  nodes:
    start-node: {id: start-node, kind: start}
    n0: {id: n0, kind: task, task: t, resources: {}}
    end-node: {id: end-node, kind: end}
  edges:
    downstream: {start-node: [n0], n0: [end-node]}
    upstream: {n0: [start-node], end-node: [n0]}
  outputs: {}
tasks:
  t:
    id: {resourceType: TASK, project: truready, domain: canary, name: t, version: "1"}
    type: container
    metadata: {retries: {}}
    interface: {inputs: {}, outputs: {}}
    container: {image: IMAGE, command: ["true"], resources: {}}    # an image of yours
