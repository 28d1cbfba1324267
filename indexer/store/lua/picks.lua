-- A pick is kept at both of its ends, and counts while both list it. So deleting either document ends it.
-- A document's picks are entries of a direction, a count and an id, with the one that was last counted at the end.
local PICK, MOST_PICKS, MOST_COUNT = '<BBHc0', 64, 8

local function read_picks(packed)
  local picks, at = {}, 1
  while at <= #packed do
    local direction, count, id, after = struct.unpack(PICK, packed, at)
    picks[#picks + 1], at = {direction = direction, count = count, id = id}, after
  end
  return picks
end

-- Returns whether that changed anything. When the direction is full, the oldest of its rarest picks makes room.
local function count_pick(picks, direction, id)
  local held, rarest, count = 0, nil, 0
  for at, pick in ipairs(picks) do
    if pick.direction == direction then
      if pick.id == id then
        if pick.count >= MOST_COUNT then return false end
        held, rarest, count = MOST_PICKS, at, pick.count
        break
      end
      held = held + 1
      if not rarest or pick.count < picks[rarest].count then rarest = at end
    end
  end
  if held >= MOST_PICKS then table.remove(picks, rarest) end
  picks[#picks + 1] = {direction = direction, count = count + 1, id = id}
  return true
end

local function pick(document, event)
  if document.damaged then return nil end
  local readable, picks = pcall(read_picks, document.picks)
  local changed = false
  if not readable then picks = {} end
  for _, new in ipairs(read_picks(event.picks)) do changed = count_pick(picks, new.direction, new.id) or changed end
  if not changed then return nil end
  for at, each in ipairs(picks) do picks[at] = struct.pack(PICK, each.direction, each.count, #each.id, each.id) end
  document.picks, document.packed = table.concat(picks), nil
  return document
end
