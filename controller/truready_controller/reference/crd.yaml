apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tasks.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Task, plural: tasks, singular: task}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Message, type: string, jsonPath: .status.message}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A piece of work that the reference controller runs once.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - {rule: "has(self.pod) != has(self.grpc)", message: set exactly one of pod and grpc}
                - {rule: self == oldSelf, message: a Task's spec cannot be changed}
              properties:
                timeout:
                  description: After this long, such as 1m30s, the Task fails.
                  type: string
                  pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                pod:
                  description: Run this container to its end.
                  type: object
                  required: [image]
                  properties:
                    image: {type: string, minLength: 1}
                    command: {type: array, items: {type: string}}
                grpc:
                  description: Ask the controller's gRPC target whether this service is serving.
                  type: object
                  properties:
                    service: {type: string}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Pending, Running, Succeeded, Failed]}
                message: {type: string}
                controller:
                  description: The election identity of the controller that wrote this status.
                  type: string
