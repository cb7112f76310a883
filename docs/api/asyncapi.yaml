asyncapi: 3.0.0
info:
  title: cmrelay
  version: "1"
  description: The topics that other programs use, under their default names. The operations are cmrelay's.
  license: {name: Apache-2.0}
defaultContentType: application/json
servers:
  kafka: {host: "localhost:9092", protocol: kafka}
channels:
  source:
    address: dmi-cm-events
    messages:
      notification: {$ref: "#/components/messages/notification"}
  common:
    address: cm-events
    description: Every record of the source, unchanged, readable or not.
    messages:
      notification: {$ref: "#/components/messages/notification"}
  client:
    address: cm-events-{client}
    description: >-
      A plain client gets one copy of each event that has an edit for it, with other edits cut out. On a device where it has
      syncOnStart, a client gets a snapshot and then changes instead. It must read only what is committed, and skip any copy,
      whose edits have no path. Notices come only if asked for. They tell when a copy is stale and when it is repaired and,
      with a heartbeat, up to when it is current.
    parameters:
      client: {description: "The subscription id's part before its first colon, or else before its last dash."}
    messages:
      copy: {$ref: "#/components/messages/copy"}
      change: {$ref: "#/components/messages/change"}
      snapshot: {$ref: "#/components/messages/snapshot"}
      notice: {$ref: "#/components/messages/notice"}
  subscription:
    address: subscription
    messages:
      request: {$ref: "#/components/messages/request"}
      resync: {$ref: "#/components/messages/resync"}
      dataJob: {$ref: "#/components/messages/dataJob"}
  clientRequests:
    address: cm-requests-{client}
    description: A registered client's own topic for requests, if --client-request-topic is set.
    parameters:
      client: {description: The client's name.}
    messages:
      request: {$ref: "#/components/messages/request"}
      resync: {$ref: "#/components/messages/resync"}
      dataJob: {$ref: "#/components/messages/dataJob"}
  clientResponses:
    address: cm-responses-{client}
    parameters:
      client: {description: The client's name.}
    messages:
      reply: {$ref: "#/components/messages/reply"}
  lifecycle:
    address: ncmp-events
    messages:
      lifecycleEvent: {$ref: "#/components/messages/lifecycleEvent"}
  response:
    address: subscription-response
    messages:
      reply: {$ref: "#/components/messages/reply"}
  pluginRequests:
    address: ncmp-dmi-cm-avc-subscription
    description: Used only with --tell-plugins.
    messages:
      pluginRequest: {$ref: "#/components/messages/pluginRequest"}
  pluginAnswers:
    address: dmi-ncmp-cm-avc-subscription
    messages:
      pluginAnswer: {$ref: "#/components/messages/pluginAnswer"}
  deadLetters:
    address: ncmp-group-dead-letters
    messages:
      deadLetter: {$ref: "#/components/messages/deadLetter"}
operations:
  readEvents:
    action: receive
    channel: {$ref: "#/channels/source"}
  readLifecycleEvents:
    action: receive
    channel: {$ref: "#/channels/lifecycle"}
  forwardToAll:
    action: send
    channel: {$ref: "#/channels/common"}
  forwardToClient:
    action: send
    channel: {$ref: "#/channels/client"}
  answerRequests:
    action: receive
    channel: {$ref: "#/channels/subscription"}
    reply:
      channel: {$ref: "#/channels/response"}
  answerClientRequests:
    action: receive
    channel: {$ref: "#/channels/clientRequests"}
    reply:
      channel: {$ref: "#/channels/clientResponses"}
  tellPlugins:
    action: send
    channel: {$ref: "#/channels/pluginRequests"}
    reply:
      channel: {$ref: "#/channels/pluginAnswers"}
  setAside:
    action: send
    channel: {$ref: "#/channels/deadLetters"}
components:
  messages:
    notification:
      summary: A CloudEvent with a YANG push. Its key is the cm-handle id or the alternate id.
      payload: {$ref: notification.schema.json}
    copy:
      summary: What a plain client gets of a notification. It keeps the key and headers.
      headers: {$ref: copy-headers.schema.json}
      payload: {$ref: notification.schema.json}
    change:
      summary: A binary CloudEvent that says how a synced client's part of a device's tree has changed. Its key is the cm-handle id.
      headers: {$ref: change-headers.schema.json}
      payload: {$ref: change.schema.json}
    snapshot:
      summary: A binary CloudEvent with a client's part of a device's tree, or with a piece of that. Its key is the cm-handle id.
      headers: {$ref: snapshot-headers.schema.json}
      payload: {$ref: change.schema.json}
    notice:
      summary: A binary CloudEvent. One about a device is keyed by its cm-handle id. Any other is keyed by the subscription id, and goes to every partition.
      headers: {$ref: notice-headers.schema.json}
      payload: {$ref: notice.schema.json}
    request:
      summary: A CloudEvent that creates, modifies or deletes a subscription, with any key. Structured mode is read too.
      headers: {$ref: request-headers.schema.json}
      payload: {$ref: request.schema.json}
    resync:
      summary: A CloudEvent that asks for snapshots again, or for a replay, with any key. Structured mode is read too.
      headers: {$ref: resync-headers.schema.json}
      payload: {$ref: resync.schema.json}
    dataJob:
      summary: NCMP's request to create or delete a data job. It is plain JSON, with any key and headers.
      payload: {$ref: data-job.schema.json}
    lifecycleEvent:
      summary: NCMP's event about a cm-handle, in either version. Its headers are not read.
      payload: {$ref: lifecycle-event.schema.json}
    reply:
      summary: A binary CloudEvent. Its key is the subscription id.
      correlationId: {location: "$message.header#/ce_correlationid"}
      headers: {$ref: reply-headers.schema.json}
      payload: {$ref: reply.schema.json}
    pluginRequest:
      summary: A binary CloudEvent that asks a plugin to start or to stop sending. Its key is a subscription id.
      correlationId: {location: "$message.header#/ce_correlationid"}
      headers: {$ref: plugin-headers.schema.json}
      payload: {$ref: plugin-request.schema.json}
    pluginAnswer:
      summary: A CloudEvent with the request's ce_correlationid. Its key should be the request's ce_id.
      correlationId: {location: "$message.header#/ce_correlationid"}
      headers: {$ref: plugin-headers.schema.json}
      payload: {$ref: plugin-answer.schema.json}
    deadLetter:
      summary: The original record's key, value and headers, and then these headers.
      contentType: application/octet-stream
      headers: {$ref: dead-letter-headers.schema.json}
