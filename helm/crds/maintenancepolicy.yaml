apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancepolicies.queueworker.dev
spec:
  group: queueworker.dev
  scope: Cluster
  names: {kind: MaintenancePolicy, plural: maintenancepolicies, singular: maintenancepolicy}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Done, type: integer, jsonPath: .status.done}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: In maintenance, type: integer, jsonPath: .status.inMaintenance}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Progressing, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].status'}
        - {name: Halted, type: string, jsonPath: '.status.conditions[?(@.type=="Halted")].status'}
        - {name: Next window, type: string, jsonPath: .status.nextWindow}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Which nodes are drained and worked on, when, how many at once, and in what order.
          type: object
          required: [spec]
          properties:
            spec:
              description: Every field is optional. With none, it reboots the nodes that need it, one at a time.
              type: object
              properties:
                nodes: &selector
                  description: >-
                    A label selector, like pool=web. The default is every node. A node belongs to the oldest policy that
                    selects it, unless it has a profile label.
                  type: string
                  maxLength: 1000
                  x-kubernetes-validations:
                    - rule: |-
                        self.matches(r'^\s*(!\s*\w[-\w./]*|\w[-\w./]*(\s*(==?|!=|[<>])\s*[-\w.]*|\s+(in|notin)\s*\([-\w., ]*\))?)\s*(,\s*(!\s*\w[-\w./]*|\w[-\w./]*(\s*(==?|!=|[<>])\s*[-\w.]*|\s+(in|notin)\s*\([-\w., ]*\))?)\s*)*$')
                      message: write a label selector, like pool=web, !gpu or zone in (a,b)
                timeZone:
                  description: For windows and freezes, like Europe/Berlin. The default is UTC.
                  type: string
                  maxLength: 64
                  x-kubernetes-validations:
                    - rule: self.matches('^[A-Z]') && self != 'Local' && timestamp(0).getHours(self) >= 0
                      message: write a time zone like Europe/Berlin
                windows:
                  description: When nodes may be drained. The default is always.
                  type: array
                  minItems: 1
                  maxItems: 50
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: "!has(self.start) || !has(self.end) || self.start != self.end"
                        message: start equals end, so it never opens; leave both out for the whole day
                    properties:
                      days:
                        description: >-
                          Like Mon-Thu, sat,sun, second Tue or last Sun. The default is every day. A window across midnight
                          belongs to the day it starts on.
                        type: string
                        maxLength: 200
                        x-kubernetes-validations:
                          - rule: |-
                              self.matches(r'(?i)^\s*(((first|second|third|fourth|last)\s+)?(mon?(day)?|tu(es?|esday)?|we(d|dnesday)?|th(u|urs?|ursday)?|fri?(day)?|sa(t|turday)?|sun?(day)?|[0-7])(\s*(-|\x{2013}|\.\.|to)\s*(mon?(day)?|tu(es?|esday)?|we(d|dnesday)?|th(u|urs?|ursday)?|fri?(day)?|sa(t|turday)?|sun?(day)?|[0-7]))?\s*(,\s*|$))+$')
                            message: write days like Mon-Thu, "sat,sun", second Tue or last Sun
                      start: &clock
                        description: The local time at which it opens, like "22:00". The default is midnight.
                        type: string
                        maxLength: 16
                        x-kubernetes-validations:
                          - rule: |-
                              self.matches(r'(?i)^(([01]?\d|2[0-3])(:[0-5]\d){0,2}|24:00|(0?[1-9]|1[0-2])(:[0-5]\d)? ?[ap]m)$')
                            message: write a time of day like "22:00"
                      end:
                        <<: *clock
                        description: The local time at which it closes, like "05:00". The default is midnight.
                freezes:
                  description: Days on which nothing is begun, whatever the windows say.
                  type: array
                  maxItems: 200
                  items:
                    type: object
                    required: [from]
                    x-kubernetes-validations:
                      - {rule: "!has(self.to) || self.from <= self.to", message: it ends before it begins; check the years}
                    properties:
                      from: {description: "Its first day, like 2026-12-15.", type: string, format: date}
                      to: {description: Its last day. The default is the first., type: string, format: date}
                      reason: {description: It is shown wherever a node waits for the freeze., type: string, maxLength: 200}
                budgets:
                  description: >-
                    How many of its nodes may be out. All must have room. Nodes that are down, cordoned or in any visit count.
                    The default is one node.
                  type: array
                  minItems: 1
                  maxItems: 10
                  items:
                    type: object
                    required: [max]
                    properties:
                      max:
                        description: A number, or a share like 10%. A share is rounded down, but is at least 1.
                        x-kubernetes-int-or-string: true
                        maxLength: 9
                        x-kubernetes-validations:
                          - rule: "type(self) == int ? self > 0 : self.matches('^([1-9][0-9]*|([1-9][0-9]?|100) ?%)$')"
                            message: write a number above 0, or a share from 1% to 100%
                      per:
                        description: A label, like topology.kubernetes.io/zone. Each of its values then has such a budget.
                        type: string
                        maxLength: 317
                        x-kubernetes-validations:
                          - {rule: "self.matches('^[A-Za-z0-9][-A-Za-z0-9_./]*$')", message: "write a label's key, like topology.kubernetes.io/zone"}
                slowStart:
                  description: >-
                    A rollout begins with one node, and each that is done lets one more go at a time, up to the budgets. It
                    begins anew after a halt, and with a new version. The default is true.
                  type: boolean
                waves:
                  description: Groups of nodes that go first, in order. Then come the rest, and then the masters.
                  type: array
                  maxItems: 40
                  items:
                    type: object
                    required: [name, nodes]
                    properties:
                      name: {description: Reports call it this., type: string, minLength: 1, maxLength: 63}
                      nodes:
                        <<: *selector
                        description: A label selector. A node is in the first wave that selects it.
                      soak: &duration
                        description: How long its nodes must stay well before the next wave begins, like 15m.
                        type: string
                        maxLength: 24
                        x-kubernetes-validations:
                          - rule: self.matches('^(0|([0-9]{1,5}([.][0-9]+)?(d|h|m|s|ms))+)$')
                            message: write it like 30s, 15m, 1h30m or 3d
                gather:
                  <<: *duration
                  description: >-
                    How long a node of a later wave waits once it is due, so that the earlier waves are known by then. The default is 5m
                    if waves are named.
                requires:
                  description: >-
                    An expression over the checks of the maintenance file, like no_alerts && !on_battery. It must hold before each
                    node, and a drain stops when it fails.
                  type: string
                  minLength: 1
                  maxLength: 500
                notify:
                  description: Notifiers of the maintenance file. They hear when a rollout begins, halts, goes on and ends, and of each failure.
                  type: array
                  maxItems: 20
                  items: {type: string, minLength: 1, maxLength: 200}
                drain:
                  description: How pods are moved.
                  type: object
                  properties:
                    giveUpAfter:
                      <<: *duration
                      description: A drain that is blocked for this long is handed back, and goes last. The default is 30m.
                    waitForPods:
                      description: >-
                        A selector, or a list of them. The cordoned node waits for these pods to finish, for as long as they
                        take, and even past its window.
                      x-kubernetes-preserve-unknown-fields: true
                    skipPods:
                      description: A selector, or a list of them. These pods stay on the node.
                      x-kubernetes-preserve-unknown-fields: true
                    protect:
                      description: >-
                        Pods that block the drain, out of unmanaged, doNotDisrupt and emptyDir. The first two always do, unless
                        this is [].
                      x-kubernetes-preserve-unknown-fields: true
                    gracePeriod: {description: "It replaces each pod's own, like 30s.", x-kubernetes-int-or-string: true}
                    evictionTimeout:
                      <<: *duration
                      description: A drain that takes longer is reported. The default is 10m.
                    forceEviction:
                      description: Delete a pod that is still terminating a whole grace period late. It needs the chart's rbac.forceEviction.
                      type: boolean
                    waitForVolumes: {description: Wait until the evicted pods' volumes are detached., type: boolean}
                reboot:
                  description: With whenRequired, the default, a node is due while its agent says that it needs a reboot.
                  type: string
                  enum: [whenRequired, never]
                versions:
                  description: >-
                    A version for each of the agents' components, like {kubelet: v1.34.3}. A node is due while it runs another. Put a
                    version that looks like a number in quotes.
                  type: object
                  maxProperties: 20
                  additionalProperties:
                    type: string
                    maxLength: 64
                    x-kubernetes-validations:
                      - rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._+~:-]*$')
                        message: "a version has letters, digits and . _ + ~ : - and begins with a letter or a digit"
                kubeletConfig:
                  description: A ConfigMap, as NAMESPACE/NAME, whose key kubelet has a KubeletConfiguration for the nodes to run.
                  type: string
                  maxLength: 317
                  x-kubernetes-validations:
                    - {rule: "self.matches('^[a-z0-9][-a-z0-9]*/[a-z0-9][-a-z0-9.]*$')", message: write NAMESPACE/NAME}
                withoutDrain:
                  description: These components, or kubeletConfig, are applied while the node stays in service.
                  type: array
                  maxItems: 21
                  items: {type: string, maxLength: 63}
                onFailure:
                  description: A node whose upgrade fails is rolled back, and the policy halts. With rollBackAll, the nodes that were done go back too.
                  type: string
                  enum: [halt, rollBackAll]
                settle:
                  <<: *duration
                  description: How long a node must stay Ready after an upgrade. The default is 1m.
                verifyWithin:
                  <<: *duration
                  description: How long a node may take to be well after its work, besides settle. The default is the setting maintenance.verifyWithin, 15m.
            status:
              description: Written by the workers, at most every few seconds.
              type: object
              properties:
                nodes: {description: The nodes that belong to it., type: integer}
                lostToOlder: {description: The nodes that it selects but that belong to an older policy., type: integer}
                done: {description: The nodes that its present or last rollout has finished., type: integer}
                waiting: {description: The nodes that are due or requested., type: integer}
                inMaintenance: {description: The nodes that are out., type: integer}
                failed: {description: The nodes whose visit has failed., type: integer}
                unknown: {description: The nodes that cannot tell a version that it asks for., type: integer}
                checked:
                  description: What the workers have found out about its kubelet version and its kubeletConfig.
                  type: object
                  properties:
                    of: {description: A digest of what was checked., type: string}
                    kubeletConfig: {description: The UID of that ConfigMap., type: string}
                    field: {description: The field that is wrong., type: string}
                    problem: {description: What is wrong with it., type: string}
                nextWindow: {description: "When nodes may next be drained, or now.", type: string}
                observedGeneration: {description: Its nodes have noticed this edit., type: integer}
                announced: {description: The last news that its notifiers have had., type: string}
                rollout:
                  description: Its present or last rollout.
                  type: object
                  properties:
                    id: {description: The nodes that are done record this., type: string}
                    goal: {description: The versions that it rolls out., type: string}
                    began: {description: When its first node was taken out., type: string, format: date-time}
                    ended: {description: When no node was due any more., type: string, format: date-time}
                    due: {description: The nodes that were due when it began., type: integer}
                    done: {description: The nodes that were done when it ended., type: integer}
                    doneAtHalt: {description: The slow start does not count these., type: integer}
                conditions:
                  description: Valid, Progressing and Halted. Progressing is False when nothing is due, and when it is halted or paused.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {description: Which condition it is., type: string}
                      status: {description: True or False., type: string}
                      reason: {description: The cause in one word., type: string}
                      message: {description: "The cause, and what to do.", type: string}
                      lastTransitionTime: {description: When its status last changed., type: string, format: date-time}
                      observedGeneration: {description: It is about this edit., type: integer}
