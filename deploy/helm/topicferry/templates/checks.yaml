{{- /* Refuses values that are well typed and still cannot work. Renders nothing. */ -}}

{{- if not .Values.image.repository -}}
  {{- fail "image.repository is empty, and no image is published: build the Dockerfile, push it, and name it with --set image.repository=REGISTRY/topicferry" -}}
{{- end -}}

{{- $config := include "topicferry.configText" . | fromYaml -}}
{{- if $config.Error -}}
  {{- fail (printf "config is not a YAML mapping (%s): pass a file with --set-file config=topicferry.yaml" $config.Error) -}}
{{- else if not (include "topicferry.setting" (list . "routes")) -}}
  {{- fail "config has no routes: write a file with `topicferry init`, and pass it with --set-file config=topicferry.yaml" -}}
{{- end -}}

{{- range list "kafka.tls.key" "kafka.tls.key_password" "kafka.tls.keystore_password" "kafka.tls.ca_password" "kafka.sasl.password" "kafka.sasl.oauth.client_secret" "kafka.sasl.oauth.ca_password" "schema_registry.password" "schema_registry.token" "schema_registry.ca_password" "schema_registry.key_password" "schema_registry.keystore_password" "schema_registry.oauth.client_secret" "schema_registry.oauth.ca_password" -}}
  {{- if include "topicferry.setting" (list $ .) -}}
    {{- fail (printf "config.%s would be readable in a ConfigMap: put it in a Secret, and use secretFiles with %s_file, or secretEnv" . .) -}}
  {{- end -}}
  {{- $name := include "topicferry.variable" . -}}
  {{- range $.Values.extraEnv -}}
    {{- if and (eq .name $name) .value (not (regexMatch `^\$\(\w+\)$` (toString .value))) -}}
      {{- fail (printf "%s in extraEnv would be readable in the pod's spec: put it in a Secret, and use secretEnv" $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- if include "topicferry.setting" (list . "kafka.instance_id") -}}
  {{- fail "config.kafka.instance_id would be the same in every pod, and they would fence each other: remove it and set staticMembership.enabled" -}}
{{- end -}}

{{- /* A variable would override these behind the chart's back. */ -}}
{{- $variables := list -}}
{{- range .Values.extraEnv }}{{ $variables = append $variables .name }}{{ end -}}
{{- range .Values.secretEnv }}{{ $variables = append $variables (include "topicferry.variable" .setting) }}{{ end -}}
{{- range $setting, $instead := dict "drain_timeout" "config.drain_timeout" "memory_budget" "config.memory_budget" "http.listen" "config.http.listen" "push.listen" "config.push.listen" "kafka.instance_id" "staticMembership.enabled" -}}
  {{- if has (include "topicferry.variable" $setting) $variables -}}
    {{- fail (printf "the pod's spec depends on %s, so it cannot come from extraEnv or secretEnv: set %s" $setting $instead) -}}
  {{- end -}}
{{- end -}}

{{- /* Only mounts put files under /etc/topicferry. Elsewhere, the image or an injector may have them. */ -}}
{{- $mounts := list -}}
{{- range .Values.secretFiles }}{{ $mounts = append $mounts (printf "/etc/topicferry/secrets/%s" .) }}{{ end -}}
{{- range .Values.extraVolumeMounts }}{{ $mounts = append $mounts (clean .mountPath) }}{{ end -}}
{{- range $setting, $written := include "topicferry.fileSettings" (list $config "") | fromYaml -}}
  {{- $path := ternary $written (printf "/etc/topicferry/config/%s" $written) (isAbs $written) | clean -}}
  {{- $found := or (not (hasPrefix "/etc/topicferry/" $path)) (has (include "topicferry.variable" $setting) $variables) -}}
  {{- range $mounts }}{{ if hasPrefix (printf "%s/" .) (printf "%s/" $path) }}{{ $found = true }}{{ end }}{{ end -}}
  {{- if not $found -}}
    {{- fail (printf "config.%s names a file that the pods do not have: list its Secret in secretFiles, and write /etc/topicferry/secrets/<Secret>/<key>" $setting) -}}
  {{- end -}}
{{- end -}}

{{- with include "topicferry.setting" (list . "memory_budget") -}}
  {{- $budget := include "topicferry.bytes" . -}}
  {{- $limit := dig "limits" "memory" "" ($.Values.resources | default dict) -}}
  {{- $limitBytes := include "topicferry.bytes" $limit | int64 -}}
  {{- if not (regexMatch `(?i)^(0|[0-9]+(\.[0-9]+)? *(b|[kmg](b|i|ib)))$` .) -}}
    {{- fail (printf "config.memory_budget is %s: write a size with a unit, such as 64MiB" .) -}}
  {{- else if and $limitBytes (gt (mul $budget 4) $limitBytes) -}}
    {{- fail (printf "config.memory_budget is %s, and the process needs about four times that, but resources.limits.memory is %v: raise the limit to %dMi, or lower the budget to %dMiB" . $limit (divf $budget 262144 | ceil | int64) (div $limitBytes 4194304)) -}}
  {{- end -}}
{{- end -}}

{{- $pushed := regexMatch `(?i)"delivery":"push"` (print (include "topicferry.setting" (list . "routes")) (include "topicferry.setting" (list . "defaults"))) -}}
{{- if and .Values.job.schedule $pushed -}}
  {{- fail "job.schedule leaves no pod for Pub/Sub to push to: give the routes pubsub.delivery: pull" -}}
{{- else if and $pushed (not .Values.push.enabled) -}}
  {{- fail "a route has pubsub.delivery: push, and nothing would lead Pub/Sub to the pods: set push.enabled" -}}
{{- else if and .Values.push.enabled (not $pushed) -}}
  {{- fail "push.enabled opens a port on which nothing would listen: give a route pubsub.delivery: push, or turn it off" -}}
{{- else if .Values.push.enabled -}}
  {{- if eq (include "topicferry.port" .) (include "topicferry.pushPort" .) -}}
    {{- fail "the push port is also that of metrics and the status page, which have no login: give config.push.listen another" -}}
  {{- end -}}
  {{- if and .Values.push.ingress.enabled (not (regexMatch `(?i)^https://[a-z0-9.-]*[a-z][a-z0-9.-]*(:[0-9]+)?(/|$)` (include "topicferry.setting" (list . "push.url")))) -}}
    {{- fail "push.ingress takes its host from config.push.url: write it as https://ferry.example.com" -}}
  {{- end -}}
{{- end -}}

{{- if .Values.job.schedule -}}
  {{- range $value, $on := dict "staticMembership" .Values.staticMembership.enabled "autoscaling" (ne .Values.autoscaling.kind "none") "alerts" .Values.alerts.enabled -}}
    {{- if $on }}{{ fail (printf "%s is for pods that run all the time: turn it off, or remove job.schedule" $value) }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- with .Values.autoscaling -}}
  {{- if and (ne .kind "none") (gt (int .minReplicas) (int .maxReplicas)) -}}
    {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas: lower the one or raise the other" -}}
  {{- end -}}
  {{- if and (eq .kind "hpa") (not (dig "requests" "cpu" "" ($.Values.resources | default dict))) -}}
    {{- fail "autoscaling.kind hpa measures CPU against the request: set resources.requests.cpu" -}}
  {{- end -}}
  {{- if and (eq .kind "keda") (not .keda.prometheusAddress) -}}
    {{- fail "autoscaling.kind keda reads lag from Prometheus: set autoscaling.keda.prometheusAddress" -}}
  {{- end -}}
{{- end -}}

{{- if and .Values.networkPolicy.enabled .Values.serviceMonitor.enabled (not .Values.networkPolicy.from) -}}
  {{- fail "the NetworkPolicy would shut Prometheus out: list its namespace or pods in networkPolicy.from" -}}
{{- end -}}

{{- if and .Values.serviceAccount.googleServiceAccount (not .Values.serviceAccount.create) -}}
  {{- fail "serviceAccount.googleServiceAccount needs serviceAccount.create: annotate your own account with iam.gke.io/gcp-service-account instead" -}}
{{- end -}}
