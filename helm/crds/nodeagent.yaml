apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeagents.queueworker.dev
spec:
  group: queueworker.dev
  scope: Cluster
  names: {kind: NodeAgent, plural: nodeagents, singular: nodeagent}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Reboot required, type: boolean, jsonPath: .status.rebootRequired}
        - {name: Versions, type: string, jsonPath: .status.versions}
        - {name: Last action, type: string, jsonPath: .status.order.action}
        - {name: State, type: string, jsonPath: .status.order.state}
        - {name: Problem, type: string, jsonPath: .status.problem}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What the agent of one Node and queueworker's workers say to each other.
          type: object
          properties:
            spec:
              description: Written by the workers.
              type: object
              properties:
                order:
                  description: An action to run once. It is open until status.order has its id.
                  type: object
                  required: [id, action, expires]
                  properties:
                    id: &short {type: string, maxLength: 64}
                    action: *short
                    expires: &time {type: string, format: date-time, maxLength: 64}
                    nodeUID: {description: It is only for this Node., type: string, maxLength: 64}
                    bootID: {description: It is only for this boot., type: string, maxLength: 64}
                    cordoned: {description: It starts only while the Node is cordoned., type: boolean}
                    upgrade:
                      description: What the steps of an upgrade are about. The agent's own flags say what runs.
                      type: object
                      required: [id, changes, confirmWithin]
                      properties:
                        id: *short
                        confirmWithin: {description: The host undoes it after this many seconds., type: integer, minimum: 1}
                        mayReboot: {description: A host that is cut off may reboot to finish undoing it., type: boolean}
                        kubeletConfig: {description: The text of the config that it goes to., type: string, maxLength: 262144}
                        changes:
                          type: array
                          minItems: 1
                          maxItems: 21
                          items:
                            type: object
                            required: [component, from, to]
                            properties:
                              component: *short
                              from: &version {type: string, pattern: '^[A-Za-z0-9][A-Za-z0-9._+~:-]{0,63}$'}
                              to: *version
                retry:
                  description: The id of a failed order, or of a hold on further reboots, that someone has asked to retry.
                  type: string
                  maxLength: 64
                update:
                  description: The last status.update that was taken on, and how it ended.
                  type: object
                  required: [id, annotations, expires]
                  properties:
                    id: *short
                    annotations: &annotations
                      type: object
                      maxProperties: 4
                      additionalProperties: &long {type: string, maxLength: 2000}
                    expires: *time
                    result: {type: string, enum: [Landed, Refused, Unknown]}
                    error: *long
            status:
              description: Written from the node.
              type: object
              properties:
                bootID: *short
                rebootRequired: {description: It is missing while the agent cannot tell., type: boolean}
                problem: {description: Why it cannot tell whether a reboot is required., type: string, maxLength: 2000}
                hostProblem: {description: Why it cannot run anything on the host. The node is then not drained., type: string, maxLength: 2000}
                holdup: {description: Why it does not start the open order., type: string, maxLength: 2000}
                actions: {description: What it can be ordered to run., type: array, maxItems: 100, items: *short}
                versions: {description: The components' versions in one line., type: string, maxLength: 2000}
                components:
                  description: Each has the version that runs, or else why that is not known.
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    required: [name]
                    properties: {name: *short, version: *version, problem: *long}
                order:
                  description: The last order that was started. Its start is recorded before its command runs.
                  type: object
                  required: [id, state]
                  properties:
                    id: *short
                    action: *short
                    state: {type: string, enum: [Started, Succeeded, Failed]}
                    bootID: *short
                    message: *long
                    output: *long
                update:
                  description: Update-state annotations that a caller on the node wants on its Node.
                  type: object
                  required: [id, annotations, expires]
                  properties:
                    id: *short
                    annotations: *annotations
                    expires: *time
