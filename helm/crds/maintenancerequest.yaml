apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancerequests.queueworker.dev
spec:
  group: queueworker.dev
  scope: Cluster
  names: {kind: MaintenanceRequest, plural: maintenancerequests, singular: maintenancerequest}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Node, type: string, jsonPath: .spec.nodeName}
        - {name: Requestor, type: string, jsonPath: .spec.requestor}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Reason, type: string, jsonPath: .spec.reason}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Asks for a Node to be taken out, within the budgets, for as long as this object exists.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [nodeName]
              properties:
                nodeName:
                  type: string
                  pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                  maxLength: 253
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: it cannot be changed; make a new request}
                reason: {type: string, maxLength: 1000}
                requestor: {description: Who asks. Nothing checks this., type: string, maxLength: 253}
                duration:
                  description: The request lapses this long after it first became Ready.
                  type: string
                  maxLength: 24
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(d|h|m|s|ms))+$')
                      message: write it like 30m, 1h30m or 3d
            status:
              type: object
              properties:
                readySince: {type: string, format: date-time}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", "Unknown"]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
