#!lua
-- Keep embeddings, but only where the bag is still the one that they were made from.
-- KEYS: the documents and the embeddings. ARGV holds pairs: an id, then the bag's digest followed by the embedding.
for i = 1, #ARGV, 2 do
  local record = redis.call('HGET', KEYS[1], ARGV[i])
  if record and #record >= 11 then
    local codes, version, info, patches, at = struct.unpack('<HBI4I4', record)
    local digest = at + codes + version + info + patches
    if record:sub(digest, digest + 7) == ARGV[i + 1]:sub(1, 8) then
      redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]:sub(9))
    end
  end
end
