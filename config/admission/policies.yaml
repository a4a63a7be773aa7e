# The API server evaluates these itself, so there is no webhook to be down.
#
# They do nothing until bound. The operator keeps a binding of the same name for each, matched to the
# guarded resources only, so the wildcards below cost other kinds nothing.
#
# A policy that fails to evaluate is ignored: the finalizer still holds the object.
#
# `matchConstraints` spells out its defaults. It is compared whole, so otherwise it would never equal what
# the server stored, and each apply would count as a change or a conflict.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: refguard-deny-delete
  labels:
    app.kubernetes.io/name: refguard
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: "*"}
  matchConditions:
    - name: referenced-under-deny
      expression: "'refguard.io/deny-delete' in oldObject.metadata.?finalizers.orValue([])"
    - name: not-yet-terminating
      expression: "!has(oldObject.metadata.deletionTimestamp)"
  variables:
    # The request has no name when it deletes a collection, but the object has.
    - name: subject
      expression: >-
        request.kind.kind.lowerAscii() + (request.kind.group == '' ? '' : '.' + request.kind.group)
        + '/' + oldObject.metadata.name
    # RBAC names may hold any character, and this is meant to be pasted into a shell.
    - name: why
      expression: >-
        'kubectl refguard why '
        + (variables.subject.matches('^[\\w./:-]+$') ? variables.subject
        : "'" + variables.subject.replace("'", "'\\''") + "'")
        + (has(oldObject.metadata.namespace) ? ' -n ' + oldObject.metadata.namespace : '')
  validations:
    # A namespace is emptied one collection at a time, and one refused item fails its whole collection.
    # So teardown passes, and the finalizer orders it.
    - expression: namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)
      reason: Forbidden
      message: this object is in use and was not deleted. `kubectl refguard why` shows what uses it
      messageExpression: >-
        variables.subject + ' is in use and was not deleted. To see what uses it: ' + variables.why
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: refguard-warn-delete
  labels:
    app.kubernetes.io/name: refguard
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: "*"}
  matchConditions:
    - name: protected
      expression: "'refguard.io/in-use' in oldObject.metadata.?finalizers.orValue([])"
    - name: not-refused-instead
      expression: >-
        has(oldObject.metadata.deletionTimestamp)
        || !('refguard.io/deny-delete' in oldObject.metadata.?finalizers.orValue([]))
  variables:
    - name: subject
      expression: >-
        request.kind.kind.lowerAscii() + (request.kind.group == '' ? '' : '.' + request.kind.group)
        + '/' + oldObject.metadata.name
    - name: why
      expression: >-
        'kubectl refguard why '
        + (variables.subject.matches('^[\\w./:-]+$') ? variables.subject
        : "'" + variables.subject.replace("'", "'\\''") + "'")
        + (has(oldObject.metadata.namespace) ? ' -n ' + oldObject.metadata.namespace : '')
  validations:
    # In a teardown, the warning would only fill the controller manager's log.
    - expression: namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)
      message: this object stays Terminating while it is in use. `kubectl refguard why` shows what uses it
      messageExpression: >-
        variables.subject + ' is protected: it stays Terminating until nothing uses it. To see what does: '
        + variables.why
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: refguard-keep-finalizer
  labels:
    app.kubernetes.io/name: refguard
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        refguard.io/held: "true"
    resourceRules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: "*"}
  matchConditions:
    # A live object only has its finalizer put back. A Terminating one would be gone for good.
    - name: held
      expression: >-
        has(oldObject.metadata.deletionTimestamp)
        && 'refguard.io/in-use' in oldObject.metadata.?finalizers.orValue([])
    - name: drops-the-finalizer
      expression: "!('refguard.io/in-use' in object.metadata.?finalizers.orValue([]))"
  variables:
    - name: subject
      expression: >-
        request.kind.kind.lowerAscii() + (request.kind.group == '' ? '' : '.' + request.kind.group)
        + '/' + oldObject.metadata.name
    - name: why
      expression: >-
        'kubectl refguard why '
        + (variables.subject.matches('^[\\w./:-]+$') ? variables.subject
        : "'" + variables.subject.replace("'", "'\\''") + "'")
        + (has(oldObject.metadata.namespace) ? ' -n ' + oldObject.metadata.namespace : '')
  validations:
    # Admission cannot tell a replace from a patch. But a replace from a file drops the label along with
    # the finalizer, while whoever means to remove the finalizer leaves the label, or sets `skip`.
    # A client-side apply leaves the label too, and replaces a custom resource's finalizers with the file's.
    - expression: >-
        'refguard.io/held' in object.metadata.?labels.orValue({})
        && request.?options.?fieldManager.orValue('') != 'kubectl-client-side-apply'
        || object.metadata.?annotations[?'refguard.io/skip'].orValue('') == 'true'
      reason: Forbidden
      message: this update would complete the deletion of an object in use. `kubectl refguard why` shows what uses it
      messageExpression: >-
        variables.subject + ' is Terminating and still in use, and this update would drop its finalizer and so'
        + ' delete it. Edit it with kubectl patch or apply --server-side instead. To see what uses it: ' + variables.why
