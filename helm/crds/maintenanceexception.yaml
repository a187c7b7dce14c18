apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenanceexceptions.queueworker.dev
spec:
  group: queueworker.dev
  scope: Cluster
  names: {kind: MaintenanceException, plural: maintenanceexceptions, singular: maintenanceexception}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - {name: Node, type: string, jsonPath: .spec.nodeName}
        - {name: Nodes, type: string, jsonPath: .spec.nodes}
        - {name: Requestor, type: string, jsonPath: .spec.requestor}
        - {name: Duration, type: string, jsonPath: .spec.duration}
        - {name: Reason, type: string, jsonPath: .spec.reason}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Sets a rule of maintenance aside, from its creation until its duration is over.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [type, duration]
              x-kubernetes-validations:
                - rule: "has(self.nodeName) ? !has(self.nodes) : has(self.nodes) && self.type == 'Expedite'"
                  message: give nodeName, or for Expedite either nodeName or nodes
              properties:
                type:
                  description: >-
                    Skip says that a person has taken the node over. It gets no visit, and holds no wave, halt or budget.
                    Expedite lifts windows, freezes and waves, and puts the nodes first in line.
                  type: string
                  enum: [Skip, Expedite]
                nodeName:
                  type: string
                  pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                  maxLength: 253
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: it cannot be changed; make a new exception}
                nodes:
                  description: A label selector.
                  type: string
                  maxLength: 1000
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: it cannot be changed; make a new exception}
                    - rule: |-
                        self.matches(r'^\s*(!\s*\w[-\w./]*|\w[-\w./]*(\s*(==?|!=|[<>])\s*[-\w.]*|\s+(in|notin)\s*\([-\w., ]*\))?)\s*(,\s*(!\s*\w[-\w./]*|\w[-\w./]*(\s*(==?|!=|[<>])\s*[-\w.]*|\s+(in|notin)\s*\([-\w., ]*\))?)\s*)*$')
                      message: write a label selector, like pool=web
                reason: {type: string, maxLength: 1000}
                requestor: {description: Who asks. Nothing checks this., type: string, maxLength: 253}
                duration:
                  type: string
                  maxLength: 24
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,4}([.][0-9]+)?(d|h|m|s|ms))+$')
                      message: write it like 30m, 1h30m or 3d
