-- One shard's part of a batch: its changes, a change-log entry and the Kafka positions, all or nothing.
-- Scripts do not roll back, so every change is worked out before any is written.
-- ARGV: the batch as JSON; each change's kind, span and offset, packed; then each one's id and record.
-- Returns nil if the shard is behind the batch. Else: the outcomes' counts; the changes that it refuses, in which case
-- it wrote nothing; and the ids whose patches were lost with a damaged record.
local documents, state, log, remembered, expiries, absent, embeddings = unpack(KEYS)
local batch = cjson.decode(ARGV[1])
local UPSERT, PATCH, DELETE, REFUSAL, KEEPING, ERASE, PICK, PICKED = 0, 1, 2, 3, 4, 5, 6, 7
local RULES = {
  [UPSERT] = upsert, [PATCH] = patch, [DELETE] = delete, [KEEPING] = upsert, [ERASE] = nothing,
  [PICK] = pick, [PICKED] = pick,
}
local STALE, COUNTED, UNCOUNTED = 4, 5, 6
local COUNTED_AS = {[KEEPING] = UPSERT, [ERASE] = DELETE, [PICK] = COUNTED, [PICKED] = UNCOUNTED}
local EARLY_PICK_SECONDS = 7 * 24 * 3600
local AT_ONCE = 2000  -- `unpack` fails at about 8,000 values

local function call_in_steps(command, key, arguments)
  local replies = {}
  for first = 1, #arguments, AT_ONCE do
    local reply = redis.call(command, key, unpack(arguments, first, math.min(first + AT_ONCE - 1, #arguments)))
    for i = 1, command == 'HMGET' and #reply or 0 do replies[first + i - 1] = reply[i] end
  end
  return replies
end

local positions = {}
for i, span in ipairs(batch.spans) do
  local position = tonumber(redis.call('HGET', state, span.field) or 0)
  if position < tonumber(span.start) or redis.call('HGET', state, span.topic_field) ~= span.topic_id then
    return false
  end
  positions[i] = position
end

-- Format 1 remembered in `absent`. A string in its place stops the writes of a release that is still running.
local former = redis.call('TYPE', absent).ok
if former == 'hash' then redis.call('RENAME', absent, remembered) end
if former ~= 'string' then redis.call('SET', absent, 'format 2') end

local ids, places, kinds, numbers = {}, {}, {}, {}
local kind, span, offset, at = nil, nil, nil, 1
for i = 3, #ARGV, 2 do
  kind, span, offset, at = struct.unpack('<BHd', ARGV[2], at)
  if span == 0 or offset >= positions[span] then
    kinds[#kinds + 1], numbers[#numbers + 1] = kind, i
    if not places[ARGV[i]] then
      ids[#ids + 1] = ARGV[i]
      places[ARGV[i]] = #ids
    end
  end
end

-- By an id's place: what Redis has, and what the batch has made of that, as a plain record or as a table.
local stored = call_in_steps('HMGET', documents, ids)
local memories = redis.call('EXISTS', remembered) == 1 and call_in_steps('HMGET', remembered, ids) or {}
local planned, is_changed = {}, {}

local function document_at(place)
  if type(planned[place]) ~= 'table' then
    local live = (planned[place] or stored[place]) and true
    local record = planned[place] or stored[place] or memories[place]
    if not record then return nothing() end
    local readable, document = pcall(read_stored, record, live)
    planned[place] = readable and document or remains_of(record, live)
  end
  return planned[place]
end

local outcomes, changed, refusals, replaced = {0, 0, 0, 0, 0, 0, 0}, {}, {}, {}
for n = 1, #kinds do
  local kind, id, record = kinds[n], ARGV[numbers[n]], ARGV[numbers[n] + 1]
  local place, outcome, visible = places[id], COUNTED_AS[kind] or kind, false
  local known = planned[place] or stored[place] or memories[place]
  if outcome == UPSERT and (not known or (type(known) == 'string' and is_plain(known))) then
    planned[place], is_changed[place], visible = record, true, true
  elseif kind ~= REFUSAL then
    local before, event = document_at(place), split(record)
    event.packed = record
    local after, refusal = RULES[kind](before, event, batch.meta_limit, kind == KEEPING)
    if after then
      planned[place], is_changed[place], visible = after, true, before.live or after.live
      if outcome == UPSERT and after.lost_patches then replaced[#replaced + 1] = id end
    elseif refusal then
      refusals[#refusals + 1] = {(numbers[n] - 3) / 2, unpack(refusal)}
    elseif outcome < STALE then
      outcome = STALE
    end
  end
  outcomes[outcome + 1] = outcomes[outcome + 1] + 1
  if visible then changed[#changed + 1] = struct.pack('<Hc0', #id, id) end
end
outcomes[UNCOUNTED + 1] = nil
if #refusals > 0 or batch.trial then return {outcomes, refusals, {}} end

local now, any_embedded = tonumber(redis.call('TIME')[1]), redis.call('EXISTS', embeddings) == 1
local set, gone, remember, forget, expiring, reworded = {}, {}, {}, {}, {}, {}
for place, id in ipairs(ids) do
  local document = is_changed[place] and planned[place]
  if type(document) == 'string' or (document and document.live) then
    set[#set + 1] = id
    set[#set + 1] = type(document) == 'string' and document or document.packed or join(document)
  elseif document then
    if stored[place] then gone[#gone + 1] = id end
    if document.newest ~= '' or document.picks ~= '' then
      remember[#remember + 1] = id
      remember[#remember + 1] = join(document)
      local seconds = document.newest ~= '' and batch.memory_seconds or 0
      if seconds == 0 and document.picks ~= '' then seconds = EARLY_PICK_SECONDS end
      if seconds > 0 then
        expiring[#expiring + 1] = now + seconds
        expiring[#expiring + 1] = id
      end
    end
  end
  if document and memories[place] then forget[#forget + 1] = id end
  if document and any_embedded and stored[place] then
    local is_live = type(document) == 'string' or document.live
    if not is_live or digest_of(set[#set]) ~= digest_of(stored[place]) then reworded[#reworded + 1] = id end
  end
end
call_in_steps('HSET', documents, set)
call_in_steps('HDEL', documents, gone)
call_in_steps('HDEL', embeddings, reworded)
call_in_steps('HDEL', remembered, forget)
call_in_steps('ZREM', expiries, forget)
call_in_steps('HSET', remembered, remember)
call_in_steps('ZADD', expiries, expiring)

if #changed > 0 then
  local previous = redis.call('HGET', state, 'head') or '0-0'
  local head = string.format('%d-%s', tonumber(previous:match('%d+')) + 1, batch.token)
  redis.call('XADD', log, 'MAXLEN', '~', batch.log_length, head,
    'after', previous, 'published', batch.published, 'ids', table.concat(changed))
  redis.call('HSET', state, 'head', head)
  redis.call('HINCRBY', state, 'changes', #changed)
end
for counter, outcome in pairs({refused = REFUSAL, stale = STALE}) do
  if outcomes[outcome + 1] > 0 then redis.call('HINCRBY', state, counter, outcomes[outcome + 1]) end
end
for i, span in ipairs(batch.spans) do
  if positions[i] < tonumber(span['end']) then redis.call('HSET', state, span.field, span['end']) end
end

-- Picks whose document never came expire. Versions and patches do only if the caller says so.
local expired = redis.call('ZRANGE', expiries, 0, now - 1, 'BYSCORE', 'LIMIT', 0, 1000)
for i, record in ipairs(call_in_steps('HMGET', remembered, expired)) do
  local readable, memory = pcall(read_stored, record, false)
  if batch.memory_seconds > 0 or not readable or memory.newest == '' then
    redis.call('HDEL', remembered, expired[i])
  elseif memory.picks ~= '' then
    memory.picks = ''
    redis.call('HSET', remembered, expired[i], join(memory))
  end
end
call_in_steps('ZREM', expiries, expired)
return {outcomes, {}, replaced}
