# Teaches Argo CD the health of an AuditInstance:
#   kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
data:
  resource.customizations.health.auditorium.dev_AuditInstance: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not seen this spec yet"}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready = conditions.Ready or {}
    if conditions.Stalled and conditions.Stalled.status == "True" then
      return {status = "Degraded", message = conditions.Stalled.message}
    elseif obj.spec.suspend then
      return {status = "Suspended", message = ready.message}
    elseif ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
